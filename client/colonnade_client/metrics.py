"""What `--metrics` shows at a client."""

from prometheus_client import Counter, Gauge

CONNECTED = Gauge("colonnade_server_connected", "1 while a link to the server is up, and free for a job.")
RUNNING = Gauge("colonnade_jobs_running", "Jobs and online sessions that are running here.")
JOBS = Counter("colonnade_jobs", "Attempts at jobs that have ended here.", ["kind", "status"])
BYTES = Counter("colonnade_payload_bytes", "Bytes of the attempts that have ended.", ["direction"])
SCORED = Counter("colonnade_rows_scored", "This site's rows that were scored, in batches and online.")
PENDING = Gauge("colonnade_proposals_pending", "Proposals that wait for this site's decision.")

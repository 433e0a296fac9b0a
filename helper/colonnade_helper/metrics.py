"""What `--metrics` shows at the helper."""

from prometheus_client import Counter, Gauge

OPEN = Gauge("colonnade_sessions_open", "Sessions that are open: one for each running job, and for scoring online.")
SESSIONS = Counter("colonnade_sessions", "Sessions that have ended.", ["status"])
DEALT = Counter("colonnade_dealt_bytes", "Bytes sent to the server in the sessions that have ended.")

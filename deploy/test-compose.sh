#!/usr/bin/env bash
# Bring up compose.yaml on the demo data, and check the result, the health checks and what each container can see.
set -euo pipefail
cd "$(dirname "$0")"
unset COLONNADE_ASK COLONNADE_FILES COLONNADE_EXTRAS COMPOSE_PROFILES
scratch=$(mktemp -d)

compose() { docker compose --project-name "colonnade-test-$$" --file compose.yaml --profile "${profile:-none}" "$@"; }
inspect() { docker inspect --format "$1" "$(compose ps --all --quiet "$2")"; }
fail() { echo "test-compose: $*" >&2; exit 1; }

finish() {
  local status=$?
  ((status == 0)) || compose logs --no-color >&2
  profile=serve compose --profile cluster down --volumes >/dev/null 2>&1
  rm -rf "$scratch"
  exit "$status"
}
trap finish EXIT

await() {
  for _ in $(seq 300); do
    [[ $(inspect "$2" "$1") == "$3" ]] && return
    sleep 1
  done
  fail "$1 is not $3 after five minutes"
}

compose up --build --detach
await server '{{.State.Status}}' exited
[[ $(inspect '{{.State.ExitCode}}' server) == 0 ]] || fail "the server failed"

for party in helper client-1 client-2; do
  await "$party" '{{.State.Health.Status}}' healthy
  [[ $(compose exec -T "$party" id -u) != 0 ]] || fail "$party runs as root"
  [[ $(inspect '{{range .Mounts}}{{.Name}}{{end}}' "$party") == "colonnade-test-$$_$party" ]] ||
    fail "$party has more than its own volume"
  [[ $(compose exec -T "$party" find /tmp/numba -name '*.nbc') ]] || fail "$party keeps no compiled loops"
  compose cp "$party:/site" "$scratch/$party"
done

# A second job finds the same helper and clients still running.
compose run --rm --use-aliases -T -e NUMBA_DEBUG_CACHE=1 server --set job.seed=1 --set splitnn.epochs=15 >"$scratch/second"
grep -q '^\[cache\] data loaded' "$scratch/second" || fail "the second server did not find the first one's compiled loops"
compose cp server:/results "$scratch/results"

python3 - "$scratch" <<'PY'
import json, sys
from pathlib import Path

scratch = Path(sys.argv[1])
runs = sorted(scratch.glob("results/*/summary.json"))
assert len(runs) == 2, runs
for path in runs:
    summary = json.loads(path.read_text())
    assert summary["status"] == "finished" and summary["test"]["auc"] > 0.95, summary
    assert summary["protection"] == "sealed" and summary["opened"], summary
    assert (path.parent / "report.html").exists()
    print(f"test-compose: {path.parent.name} finished with test AUC {summary['test']['auc']:.3f}")
for party, tables in {"helper": 0, "client-1": 1, "client-2": 1}.items():
    files = [path for path in (scratch / party).rglob("*") if path.is_file()]
    assert sum(b"PRIVATE KEY" in path.read_bytes() for path in files) == 1, (party, files)
    assert sum(path.suffix == ".csv" for path in files) == tables, (party, files)
PY

profile=serve
COLONNADE_PORT=0 COLONNADE_PORT_1=0 COLONNADE_PORT_2=0 compose up --detach --no-deps serve consoles
await serve '{{.State.Health.Status}}' healthy
compose exec -T serve python - <<'PY' || fail "serve gave no scores"
import csv, json, urllib.request
from pathlib import Path

rows = list(csv.DictReader(Path("hospital.csv").open()))[:20]
headers = {"Authorization": f"Bearer {Path('serve.token').read_text().strip()}"}
request = urllib.request.Request("http://127.0.0.1:8400/score", json.dumps({"rows": rows}).encode(), headers)
scored = json.load(urllib.request.urlopen(request))["rows"]
assert {row["status"] for row in scored} == {"ok"}, scored
assert sum(row["prediction"] == asked["diagnosis"] for row, asked in zip(scored, rows)) >= 17, scored
PY

token=$(compose exec -T serve colonnade users /results/queue --add ada --role analyst)
compose exec -T -e "COLONNADE_TOKEN=$token" serve colonnade submit http://127.0.0.1:8400 --describe || fail "a submitted job failed"
for console in "serve 8400 server" "consoles 8401 cytology" "consoles 8402 pathology"; do
  read -r service port party <<<"$console"
  [[ $(curl -s --noproxy '*' "http://$(compose port "$service" "$port")/console") == *"Log in · $party"* ]] ||
    fail "the console of $party does not answer"
done

compose stop
for party in helper client-1 client-2 serve; do
  [[ $(inspect '{{.State.ExitCode}}' "$party") == 0 ]] || fail "$party did not stop cleanly"
done
sed -n '/^Trained on/,$p' "$scratch/second" | tee "$scratch/outcome"
for words in AUC "Socket bytes" Opened "stayed in secret shares"; do
  grep -q "$words" "$scratch/outcome" || fail "the server's last words lack \"$words\""
done

# The same job again, with the first client's matrices on its own Dask workers.
profile=cluster
export COMPOSE_PROFILES=cluster COLONNADE_EXTRAS=cluster
compose up --build --detach
await server '{{.State.Status}}' exited
[[ $(inspect '{{.State.ExitCode}}' server) == 0 ]] || fail "the server failed with a cluster"
compose logs scheduler >"$scratch/scheduler"
grep -q "Receive client connection" "$scratch/scheduler" || fail "the client did not use its cluster"
compose cp server:/results "$scratch/again"
tables=("$scratch"/again/*/predictions.csv)
cmp "${tables[0]}" "${tables[2]}" || fail "the cluster changed the scores"
echo "test-compose: passed in $SECONDS s"

#!/usr/bin/env bash
# Make a base install from a wheel, and then from the committed tree through git. Each must be small, and run the demo
# from outside the checkout.
set -euo pipefail
most_megabytes=900
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH
export PIP_CONSTRAINT=$root/constraints.txt

fail() { echo "test-install: $*" >&2; exit 1; }

try() {
  env/bin/colonnade demo --out "$1" | tee "$1.log"
  grep -q "stayed in secret shares" "$1.log" || fail "the demo $1 was not sealed"
  megabytes=$(($(du -sk env | cut -f1) * 1024 / 1000000))
  ((megabytes <= most_megabytes)) || fail "the install $1 takes $megabytes MB, which is over $most_megabytes"
  echo "test-install: the install $1 takes $megabytes MB"
}

"${PYTHON:-python3}" -m venv env
env/bin/pip wheel --quiet --no-deps --wheel-dir dist "$root"
env/bin/pip install --quiet dist/*.whl
try from-wheel

if env/bin/colonnade demo --open --out open 2>open.log; then fail "a base install has torch"; fi
grep -q 'needs the extra `torch`' open.log || fail "an open job does not name its extra: $(cat open.log)"

env/bin/pip uninstall --quiet --yes colonnade
env/bin/pip install --quiet "git+file://$root"
try from-git

#!/usr/bin/env bash
# Install a wheel, and then the committed tree through git, and run the demo with each from outside the checkout.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"

"$root/.venv/bin/python" -m build --wheel --outdir dist "$root" >/dev/null
"$root/.venv/bin/python" -m venv env
env/bin/pip install --quiet --no-compile --constraint "$root/constraints.txt" dist/*.whl
env/bin/colonnade demo --out from-wheel
env/bin/pip install --quiet --force-reinstall --no-deps "git+file://$root"
env/bin/colonnade demo --out from-git

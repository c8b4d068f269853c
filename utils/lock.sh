#!/usr/bin/env bash
# Renews requirements/*.txt from pyproject.toml, with uv. Pass --upgrade to take newer versions.
set -euo pipefail
cd "$(dirname "$0")/.."

compile=(uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate --extra setup
  --extra recipe "$@")
"${compile[@]}" --extra dev -o requirements/dev.txt pyproject.toml
"${compile[@]}" --constraint requirements/dev.txt -o requirements/runtime.txt pyproject.toml

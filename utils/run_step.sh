#!/usr/bin/env bash
# Runs a pyaccent command for a script, whose name its usage message then shows.
# It uses this recipe's environment, whatever path.sh and utils/ the current directory has.
# Usage: run_step.sh <script> <command> [argument]...
set -euo pipefail
root=$(cd -P "$(dirname "$0")/.." && pwd)

export PYACCENT_CALLED_AS=$1
shift

# Under run.sh, the set-up is done, and a fork server has the steps' modules imported.
if [ -S "${PYACCENT_SERVER_SOCKET-}" ] && [ "${PYACCENT_ROOT-}" = "$root" ]; then
  exec python -I -S "$PYACCENT_SERVER_CLIENT" "$PYACCENT_SERVER_SOCKET" "$@"
fi
if [ -d "$root/.bin" ] || [ -d "$root/.venv" ] || ! command -v pyaccent >/dev/null; then
  "$root/utils/setup.sh" --python-only
  . "$root/path.sh"
fi
exec pyaccent "$@"

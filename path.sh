# shellcheck shell=bash
# Source this to put pyaccent and its environment's python on PATH: . ./path.sh
PYACCENT_ROOT=$(cd -P "$(dirname "${BASH_SOURCE[0]:-$0}")" >/dev/null && pwd)
# A recipe from pyaccent init has .bin, and a checkout has .venv.
if [ -d "$PYACCENT_ROOT/.bin" ]; then PATH=$PYACCENT_ROOT/.bin:$PATH; else PATH=$PYACCENT_ROOT/.venv/bin:$PATH; fi
export PYACCENT_ROOT PATH

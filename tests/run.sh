#!/usr/bin/env bash
# Sets itself up, then runs the tests on every core. Arguments go to pytest; -n 0 runs them serially.
# Tests against Kaldi skip unless it is on PATH, in $KALDI_BIN, or put here by install_kaldi.sh.
set -euo pipefail
cd "$(dirname "$0")/.."
utils/setup.sh --dev
. ./path.sh
exec python -m pytest --numprocesses auto --dist loadgroup "$@"

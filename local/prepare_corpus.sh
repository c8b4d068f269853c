#!/usr/bin/env bash
# Import a corpus as a data directory, and give each speaker a set and a fold.
# Run it without arguments for its usage. The code is in pyaccent/steps/prepare_corpus.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" prepare-corpus "$@"

#!/usr/bin/env bash
# Download a free corpus, verify its checksums, and unpack it.
# Run it without arguments for its usage. The code is in pyaccent/steps/download_corpus.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" download-corpus "$@"

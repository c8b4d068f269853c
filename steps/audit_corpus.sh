#!/usr/bin/env bash
# Copy a data directory without audio that duplicates another speaker's, and write audit.json.
# Run it without arguments for its usage. The code is in pyaccent/steps/audit_corpus.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" audit-corpus "$@"

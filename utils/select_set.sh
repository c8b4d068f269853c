#!/usr/bin/env bash
# Copy the training, dev or test speakers of a prepared corpus.
# Run it without arguments for its usage. The code is in pyaccent/steps/select_set.py.
exec "$(dirname "$(readlink -f "$0")")/run_step.sh" "$0" select-set "$@"

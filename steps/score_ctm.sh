#!/usr/bin/env bash
# Count the errors of timed words against a data directory's segments, as `sclite -D` does.
# Run it without arguments for its usage. The code is in pyaccent/steps/score_ctm.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" score-ctm "$@"

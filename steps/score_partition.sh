#!/usr/bin/env bash
# Score automatic speakers, genders and accents. The reference is written to `rttm`.
# Run it without arguments for its usage. The code is in pyaccent/steps/score_partition.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" score-partition "$@"

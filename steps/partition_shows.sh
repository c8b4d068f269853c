#!/usr/bin/env bash
# Write a data directory of the speaker turns in recordings, with genders and `rttm`.
# Run it without arguments for its usage. The code is in pyaccent/steps/partition_shows.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" partition-shows "$@"

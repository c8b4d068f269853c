#!/usr/bin/env bash
# Copy a data directory with a gender for each speaker.
# Run it without arguments for its usage. The code is in pyaccent/steps/label_groups.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" label-groups "$@"

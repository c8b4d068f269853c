#!/usr/bin/env bash
# Copy a data directory's features, and add those of its audio at other speeds.
# Run it without arguments for its usage. The code is in pyaccent/steps/perturb_speed.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" perturb-speed "$@"

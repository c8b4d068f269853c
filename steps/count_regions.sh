#!/usr/bin/env bash
# Tabulate each region's data (the paper's Table 1); list the training regions in `regions`.
# Run it without arguments for its usage. The code is in pyaccent/steps/count_regions.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" count-regions "$@"

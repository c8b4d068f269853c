#!/usr/bin/env bash
# Copy one region's utterances from a data directory.
# Run it without arguments for its usage. The code is in pyaccent/steps/select_region.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" select-region "$@"

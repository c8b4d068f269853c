#!/usr/bin/env bash
# Copy a data directory, with a classifier's predicted accents as its spk2region.
# Run it without arguments for its usage. The code is in pyaccent/steps/identify_accents.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" identify-accents "$@"

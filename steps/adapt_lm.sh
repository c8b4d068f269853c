#!/usr/bin/env bash
# For each region, interpolate a language model with a model of the region's transcripts.
# Run it without arguments for its usage. The code is in pyaccent/steps/adapt_lm.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" adapt-lm "$@"

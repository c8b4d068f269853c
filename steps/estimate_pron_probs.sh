#!/usr/bin/env bash
# Copy a dictionary, with pronunciation and silence probabilities estimated from alignments.
# Run it without arguments for its usage. The code is in pyaccent/steps/estimate_pron_probs.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" estimate-pron-probs "$@"

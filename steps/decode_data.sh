#!/usr/bin/env bash
# Generate a word lattice for each utterance, with unsupervised speaker adaptation.
# Run it without arguments for its usage. The code is in pyaccent/steps/decode_data.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" decode-data "$@"

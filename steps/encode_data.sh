#!/usr/bin/env bash
# Run a pretrained encoder on each utterance, and store its hidden states in layers.ark.
# Run it without arguments for its usage. The code is in pyaccent/steps/encode_data.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" encode-data "$@"

#!/usr/bin/env bash
# Copy a data directory, and append LDA-projected encoder hidden states to its features.
# Run it without arguments for its usage. The code is in pyaccent/steps/add_encoder_feats.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" add-encoder-feats "$@"

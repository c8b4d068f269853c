#!/usr/bin/env bash
# Copy an encoder, adding lda.mat to project its layers, for steps/add_encoder_feats.sh.
# Run it without arguments for its usage. The code is in pyaccent/steps/train_encoder_lda.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" train-encoder-lda "$@"

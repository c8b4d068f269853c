#!/usr/bin/env bash
# Train the universal background model (UBM) for steps/make_embeddings.sh's supervectors.
# Run it without arguments for its usage. The code is in pyaccent/steps/train_background.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" train-background "$@"

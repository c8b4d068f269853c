#!/usr/bin/env bash
# Train a ridge classifier on embeddings, and calibrate it by cross-validation over speakers.
# Run it without arguments for its usage. The code is in pyaccent/steps/train_linear.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" train-linear "$@"

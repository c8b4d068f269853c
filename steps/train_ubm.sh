#!/usr/bin/env bash
# Train a universal background model (UBM), and MAP-adapt it to each accent and gender.
# Run it without arguments for its usage. The code is in pyaccent/steps/train_ubm.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" train-ubm "$@"

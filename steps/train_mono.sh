#!/usr/bin/env bash
# Train a three-state HMM for each phone, starting from equally spaced alignments.
# Run it without arguments for its usage. The code is in pyaccent/steps/train_mono.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" train-mono "$@"

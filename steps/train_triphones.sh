#!/usr/bin/env bash
# Build a decision tree from alignments, and train tied-state cross-word triphones.
# Run it without arguments for its usage. The code is in pyaccent/steps/train_triphones.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" train-triphones "$@"

#!/usr/bin/env bash
# Add a model for each speaker group, by MAP adaptation of means, variances and weights.
# Run it without arguments for its usage. The code is in pyaccent/steps/train_map.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" train-map "$@"

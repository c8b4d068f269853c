#!/usr/bin/env bash
# Adapt the built-in partitioner's speech detector, speaker embedding and gender classifier.
# Run it without arguments for its usage. The code is in pyaccent/steps/train_partitioner.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" train-partitioner "$@"

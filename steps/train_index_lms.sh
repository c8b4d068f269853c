#!/usr/bin/env bash
# Estimate a modified Kneser-Ney model of each accent's index sequences, as <n>.arpa.
# Run it without arguments for its usage. The code is in pyaccent/steps/train_index_lms.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" train-index-lms "$@"

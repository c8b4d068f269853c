#!/usr/bin/env bash
# Estimate a Kneser-Ney language model for each source, and interpolate them into lm.arpa.
# Run it without arguments for its usage. The code is in pyaccent/steps/train_lm.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" train-lm "$@"

#!/usr/bin/env bash
# Train a diagonal GMM for each accent, by k-means and then EM.
# Run it without arguments for its usage. The code is in pyaccent/steps/train_accent_gmms.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" train-accent-gmms "$@"

#!/usr/bin/env bash
# Estimate hlda.mat by maximum likelihood, with every accent's Gaussians as the classes.
# Run it without arguments for its usage. The code is in pyaccent/steps/train_hlda.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" train-hlda "$@"

#!/usr/bin/env bash
# Tune score normalisation, fusion weights and calibration on a dev set.
# Run it without arguments for its usage. The code is in pyaccent/steps/train_backend.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" train-backend "$@"

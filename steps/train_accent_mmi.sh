#!/usr/bin/env bash
# Retrain accent GMMs by MMI, and log each iteration's objective and train and dev accuracy.
# Run it without arguments for its usage. The code is in pyaccent/steps/train_accent_mmi.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" train-accent-mmi "$@"

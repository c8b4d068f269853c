#!/usr/bin/env bash
# Train by MMI: maximise the posterior of the transcripts in the denominator lattices.
# Run it without arguments for its usage. The code is in pyaccent/steps/train_mmi.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" train-mmi "$@"

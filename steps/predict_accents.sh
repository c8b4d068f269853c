#!/usr/bin/env bash
# Copy a data directory with a complete utt2lang, predicting unlabelled speakers' accents.
# Run it without arguments for its usage. The code is in pyaccent/steps/predict_accents.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" predict-accents "$@"

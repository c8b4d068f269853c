#!/usr/bin/env bash
# Transcribe each utterance as a separate recording, and count the word errors.
# Run it without arguments for its usage. The code is in pyaccent/steps/score_asr_model.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" score-asr-model "$@"

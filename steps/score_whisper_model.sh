#!/usr/bin/env bash
# Transcribe a data directory with a Whisper model, and count the word errors.
# Run it without arguments for its usage. The code is in pyaccent/steps/score_whisper_model.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" score-whisper-model "$@"

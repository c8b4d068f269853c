#!/usr/bin/env bash
# Store the Whisper model that adaptation starts from, and transcribe the dev set with it.
# Run it without arguments for its usage. The code is in pyaccent/steps/prepare_whisper_model.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" prepare-whisper-model "$@"

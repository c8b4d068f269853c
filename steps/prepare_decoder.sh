#!/usr/bin/env bash
# Download a Whisper model, and store its decoder in int8.
# Run it without arguments for its usage. The code is in pyaccent/steps/prepare_decoder.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" prepare-decoder "$@"

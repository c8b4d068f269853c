#!/usr/bin/env bash
# Merge an adapter into Whisper's weights if that lowers the dev WER, or else keep the base.
# Run it without arguments for its usage. The code is in pyaccent/steps/merge_whisper_adapter.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" merge-whisper-adapter "$@"

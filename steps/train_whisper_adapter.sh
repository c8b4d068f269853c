#!/usr/bin/env bash
# Train one LoRA adapter for Whisper on the speech of all accents. It needs PyTorch.
# Run it without arguments for its usage. The code is in pyaccent/steps/train_whisper_adapter.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" train-whisper-adapter "$@"

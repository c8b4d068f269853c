#!/usr/bin/env bash
# Export a system, its graph and a partitioner as a model for pyaccent transcribe.
# Run it without arguments for its usage. The code is in pyaccent/steps/export_asr_model.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" export-asr-model "$@"

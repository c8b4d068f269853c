#!/usr/bin/env bash
# Download a pretrained encoder, and store the required layers in int8.
# Run it without arguments for its usage. The code is in pyaccent/steps/prepare_encoder.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" prepare-encoder "$@"

#!/usr/bin/env bash
# Build the phone recogniser that steps/make_embeddings.sh uses to count phone n-grams.
# Run it without arguments for its usage. The code is in pyaccent/steps/prepare_phone_loop.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" prepare-phone-loop "$@"

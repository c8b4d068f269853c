#!/usr/bin/env bash
# Make a lang directory with word-position-dependent phones and optional silence.
# Run it without arguments for its usage. The code is in pyaccent/steps/prepare_lang.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" prepare-lang "$@"

#!/usr/bin/env bash
# Add the adapters that gained, if they also lower the dev WER with identified accents.
# Run it without arguments for its usage. The code is in pyaccent/steps/select_accent_adapters.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" select-accent-adapters "$@"

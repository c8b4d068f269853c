#!/usr/bin/env bash
# Decode each speaker with their accent's model and with the unadapted one, and score both.
# Run it without arguments for its usage. The code is in pyaccent/steps/decode_by_accent.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" decode-by-accent "$@"

#!/usr/bin/env bash
# Train an adapter for each accent, and test it on that accent's dev speakers.
# Run it without arguments for its usage. The code is in pyaccent/steps/train_accent_adapters.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" train-accent-adapters "$@"

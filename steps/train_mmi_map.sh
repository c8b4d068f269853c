#!/usr/bin/env bash
# Add a model for each group of speakers by MMI-MAP (Povey, Gales, Kim and Woodland, 2003).
# Run it without arguments for its usage. The code is in pyaccent/steps/train_mmi_map.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" train-mmi-map "$@"

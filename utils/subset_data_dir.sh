#!/usr/bin/env bash
# Copy a subset of a data directory's utterances or speakers.
# Run it without arguments for its usage. The code is in pyaccent/steps/subset_data_dir.py.
exec "$(dirname "$(readlink -f "$0")")/run_step.sh" "$0" subset-data-dir "$@"

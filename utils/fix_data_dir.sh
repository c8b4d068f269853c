#!/usr/bin/env bash
# Sort a data directory, and drop utterances that are incomplete or whose audio is unreadable.
# Run it without arguments for its usage. The code is in pyaccent/steps/fix_data_dir.py.
exec "$(dirname "$(readlink -f "$0")")/run_step.sh" "$0" fix-data-dir "$@"

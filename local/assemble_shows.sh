#!/usr/bin/env bash
# Join speakers of a region into shows, with pauses, noise and music between their turns.
# Run it without arguments for its usage. The code is in pyaccent/steps/assemble_shows.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" assemble-shows "$@"

#!/usr/bin/env bash
# Print the papers' tables, and write them as TSV files, RESULTS.md and report.html.
# Run it without arguments for its usage. The code is in pyaccent/steps/make_accent_report.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" make-accent-report "$@"

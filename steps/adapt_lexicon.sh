#!/usr/bin/env bash
# Learn each accent's phone substitutions and dictionary, for steps/make_accent_graphs.sh.
# Run it without arguments for its usage. The code is in pyaccent/steps/adapt_lexicon.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" adapt-lexicon "$@"

#!/usr/bin/env bash
# Compile HCLG.fst, and HCLG.N.fst for each accent with its own lexicon or language model.
# Run it without arguments for its usage. The code is in pyaccent/steps/make_accent_graphs.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" make-accent-graphs "$@"

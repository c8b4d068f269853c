#!/usr/bin/env bash
# Compile HCLG.fst from a lang directory with G.fst, and a model's tree and transitions.
# Run it without arguments for its usage. The code is in pyaccent/steps/make_graph.py.
exec "$(dirname "$(readlink -f "$0")")/../utils/run_step.sh" "$0" make-graph "$@"

#!/usr/bin/env bash
# Tunes the LM weight and insertion penalty on dev's lattices, and scores test with those values.
#
# Usage: local/score_recogniser.sh [--option value]... <data-dir> <graph-system> [<lattice-system>...] <system>
#  e.g.: local/score_recogniser.sh data/asr/plp exp/asr/tri exp/asr/tri
# <data-dir> holds dev/ and test/, <graph-system> holds graph_dev/ and graph_test/, and each
# <lattice-system> holds decode_dev/ and decode_test/. The default <lattice-system> is <system>.
#   --consensus BOOL    decode by consensus in place of the best path
#   --first-pass DIR    the system whose lattices a neural decoder rescored

set -euo pipefail
consensus=
first_pass=

root=$(cd -P "$(dirname "$0")/.." && pwd)
. "$root/utils/parse_options.sh"
[ $# -ge 3 ] || exit_with_usage
data=$1 graph_system=$2 system=${!#} lattice_systems=("${@:3:$#-3}")
[ $# -gt 3 ] || lattice_systems=("$system")

tuned_dir=
for set in dev test; do
  lattice_dirs=()
  for lattice_system in "${lattice_systems[@]}"; do lattice_dirs+=("$lattice_system/decode_$set"); done
  "$root"/steps/score_lattices.sh --nj "$nj" ${consensus:+--consensus="$consensus"} \
    ${first_pass:+--first-pass "$first_pass/decode_$set"} ${tuned_dir:+--tuned "$tuned_dir"} \
    "$data/$set" "$graph_system/graph_$set" "${lattice_dirs[@]}" "$system/score_$set"
  tuned_dir=$system/score_dev
done

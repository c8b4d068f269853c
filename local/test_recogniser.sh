#!/usr/bin/env bash
# Compiles a system's graphs, decodes dev and test, and scores both.
#
# Usage: local/test_recogniser.sh [--option value]... <lang-prefix> <data-dir> <system-dir>
#  e.g.: local/test_recogniser.sh --beam 13 data/asr/lang data/asr/plp exp/asr/tri
# The graphs come from <lang-prefix>_dev and <lang-prefix>_test. <data-dir> holds dev/ and test/.
# Takes --nj, --cmd, and these options of steps/decode_data.sh:
#   --beam X
#   --max-active N
#   --lattice-beam X
#   --acoustic-scale X
#   --cmllr-passes N
#   --mllr-tau X

set -euo pipefail
root=$(cd -P "$(dirname "$0")/.." && pwd)
. "$root/utils/parse_options.sh"
[ $# = 3 ] || exit_with_usage
lang=$1 data=$2 system=$3

for set in dev test; do
  "$root"/steps/make_graph.sh "${lang}_$set" "$system" "$system/graph_$set"
  "$root"/steps/decode_data.sh "${step_options[@]}" "$system/graph_$set" "$data/$set" "$system" "$system/decode_$set"
done
"$root"/local/score_recogniser.sh "${jobs[@]}" "$data" "$system" "$system"

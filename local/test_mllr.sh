#!/usr/bin/env bash
# Decodes dev and test with MLLR adaptation to each speaker, and scores both.
#
# Usage: local/test_mllr.sh [--option value]... <data-dir> <graph-system> <model-system> <out-system>
#  e.g.: local/test_mllr.sh data/asr/plp exp/asr/hlda exp/asr/mmie exp/asr/mmie
# <data-dir> holds dev/ and test/, and <graph-system> holds graph_dev/ and graph_test/.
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
[ $# = 4 ] || exit_with_usage
data=$1 graph_system=$2 model=$3 system=$4

for set in dev test; do
  "$root"/steps/decode_data.sh "${step_options[@]}" --mllr=true \
    "$graph_system/graph_$set" "$data/$set" "$model" "$system/decode_$set"
done
"$root"/local/score_recogniser.sh "${jobs[@]}" "$data" "$graph_system" "$system"

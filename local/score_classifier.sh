#!/usr/bin/env bash
# Scores dev and test with accent models, tunes a back end on dev, and classifies both sets.
#
# Usage: local/score_classifier.sh [--option value]... <data-dir> [<model-dir>...] <system-dir>
#  e.g.: local/score_classifier.sh data exp/ml
#        local/score_classifier.sh data exp/mmi_hlda exp/gt_mmi_ad exp/gt_mmi_hlda
# <data-dir> holds dev/ and test/. Without a <model-dir>, the model is <system-dir> itself.
#   --sets "dev test"   the sets to classify, starting with dev
#   --score-norm BOOL   as for steps/train_backend.sh
#   --priors NAME       as for steps/train_backend.sh

set -euo pipefail
sets="dev test"
score_norm=
priors=

root=$(cd -P "$(dirname "$0")/.." && pwd)
. "$root/utils/parse_options.sh"
[ $# -ge 2 ] || exit_with_usage
data=$1 system=${!#} models=("${@:2:$#-2}")
[ $# -gt 2 ] || models=("$system")

for set in $sets; do
  score_dirs=()
  for model in "${models[@]}"; do
    "$root"/steps/score_accents.sh "${jobs[@]}" "$data/$set" "$model" "$model/scores_$set"
    score_dirs+=("$model/scores_$set")
  done
  if [ "$set" = dev ]; then
    "$root"/steps/train_backend.sh ${score_norm:+--score-norm="$score_norm"} ${priors:+--priors "$priors"} \
      "$data/dev" "${score_dirs[@]}" "$system/backend"
  fi
  "$root"/steps/decide_accents.sh "$data/$set" "$system/backend" "${score_dirs[@]}" "$system/decide_$set"
done

#!/usr/bin/env bash
# More of stage 7: three other Gaussian tokenizers. None has beaten gt_mmi_ad.
#
# Usage: local/tuning/run_tokenizers.sh [--option value]... <data-dir> <exp-dir>
# Needs stages 2 to 7. run.sh runs it with --set gt_variants=true.

set -euo pipefail
# The settings that this script reads. Their defaults are in conf/default.conf.
declare gmm_order gt_ngram gt_units

root=$(cd -P "$(dirname "$0")/../.." && pwd)
. "$root/utils/parse_options.sh"
[ $# = 2 ] || exit_with_usage
load_settings "$1"
. "$root/local/accent_options.sh"
data=$1${fold:+/fold$fold} exp=$2${fold:+/fold$fold}

if stage 7 "Tokenise with ML models, with one shared GMM, and into SentencePiece units"; then
  "$root"/steps/train_accent_gmms.sh "${gmm_options[@]}" --order "$gmm_order" \
    --hlda-dir "$exp/hlda" --shared true "$data/train" "$exp/shared"
  for tokenizer in ml_hlda shared; do
    "$root"/steps/make_index_seqs.sh "${jobs[@]}" "$data/train" "$exp/$tokenizer" "$exp/$tokenizer/indices_train"
  done
  "$root"/steps/train_index_lms.sh "${jobs[@]}" --ngram "$gt_ngram" \
    "$data/train" "$exp/ml_hlda/indices_train" "$exp/gt_ml_ad"
  "$root"/steps/train_index_lms.sh "${jobs[@]}" --ngram "$gt_ngram" \
    "$data/train" "$exp/shared/indices_train" "$exp/gt_ml_ai"
  "$root"/steps/train_index_lms.sh "${jobs[@]}" --ngram "$gt_ngram" --units "$gt_units" \
    "$data/train" "$exp/mmi_hlda/indices_train" "$exp/gt_mmi_units"
  for system in gt_ml_ad gt_ml_ai gt_mmi_units; do
    "$root"/local/score_classifier.sh "${scoring_options[@]}" "$data" "$exp/$system"
  done
fi

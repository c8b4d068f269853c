#!/usr/bin/env bash
# Stages 2 to 9: the accent classifier of Choueiter, Zweig and Nguyen (2008).
#
# Usage: local/run_accent_gmm.sh [--option value]... <data-dir> <exp-dir>
#  e.g.: local/run_accent_gmm.sh --gmm-order 64 data exp
# Needs <data-dir>/all. Takes the options of run.sh, and any setting as --name value.

set -euo pipefail
# The settings that this script reads. Their defaults are in conf/default.conf.
declare feature_type feature_options delta_order vad max_dropped gmm_order hlda_dim hlda_iters \
  hlda_smoothing mmi_order gt_ngram gt_variants

root=$(cd -P "$(dirname "$0")/.." && pwd)
. "$root/utils/parse_options.sh"
[ $# = 2 ] || exit_with_usage
load_settings "$1"
. "$root/local/accent_options.sh"
corpus_data=$1 data=$1${fold:+/fold$fold} exp=$2${fold:+/fold$fold}

if stage 2 "Remove duplicate recordings, and compute the classifiers' features"; then
  "$root"/steps/audit_corpus.sh "${jobs[@]}" "$corpus_data/all" "$corpus_data/audited"
  "$root"/steps/make_accent_feats.sh "${jobs[@]}" "${feature_options[@]}" \
    --vad="$vad" --delta-order "$delta_order" --max-dropped "$max_dropped" \
    "$corpus_data/audited" "$corpus_data/$feature_type"
fi

if stage 3 "Split into train, dev and test by speaker"; then
  for set in train dev test; do
    "$root"/utils/select_set.sh --fold "${fold:-0}" "$corpus_data/$feature_type" $set "$data/$set"
  done
fi

if stage 4 "Train a GMM for each accent by maximum likelihood"; then
  "$root"/steps/train_accent_gmms.sh "${gmm_options[@]}" --order "$gmm_order" "$data/train" "$exp/ml"
  run_in_background "$root"/local/score_classifier.sh "${scoring_options[@]}" "$data" "$exp/ml"
fi

if stage 5 "Estimate HLDA, and retrain the GMMs on the projected features"; then
  "$root"/steps/train_hlda.sh "${jobs[@]}" --dim "$hlda_dim" --iters "$hlda_iters" \
    --smoothing "$hlda_smoothing" "$data/train" "$exp/ml" "$exp/hlda"
  "$root"/steps/train_accent_gmms.sh "${gmm_options[@]}" --order "$gmm_order" \
    --hlda-dir "$exp/hlda" "$data/train" "$exp/ml_hlda"
  run_in_background "$root"/local/score_classifier.sh "${scoring_options[@]}" "$data" "$exp/ml_hlda"
fi

if stage 6 "Retrain them by maximum mutual information"; then
  initial_gmms=$exp/ml_hlda
  if [ -n "$mmi_order" ]; then
    initial_gmms=$exp/mmi_start
    "$root"/steps/train_accent_gmms.sh "${gmm_options[@]}" --order "$mmi_order" \
      --hlda-dir "$exp/hlda" "$data/train" "$initial_gmms"
  fi
  "$root"/steps/train_accent_mmi.sh "${mmi_options[@]}" \
    "$data/train" "$data/dev" "$initial_gmms" "$exp/mmi_hlda"
  run_in_background "$root"/local/score_classifier.sh "${scoring_options[@]}" "$data" "$exp/mmi_hlda"
fi

if stage 7 "Tokenise by Gaussian index, and train an n-gram model for each accent"; then
  "$root"/steps/make_index_seqs.sh "${jobs[@]}" "$data/train" "$exp/mmi_hlda" "$exp/mmi_hlda/indices_train"
  "$root"/steps/train_index_lms.sh "${jobs[@]}" --ngram "$gt_ngram" \
    "$data/train" "$exp/mmi_hlda/indices_train" "$exp/gt_mmi_ad"
  "$root"/local/score_classifier.sh "${scoring_options[@]}" "$data" "$exp/gt_mmi_ad"
fi
wait_for_background

if [ "$gt_variants" = true ]; then
  "$root"/local/tuning/run_tokenizers.sh "${recipe_options[@]}" "$1" "$2" # more of stage 7
fi

if stage 8 "Interpolate the n-gram and acoustic scores"; then
  "$root"/local/score_classifier.sh "${scoring_options[@]}" \
    "$data" "$exp/mmi_hlda" "$exp/gt_mmi_ad" "$exp/gt_mmi_hlda"
fi

"$root"/local/tuning/run_sweeps.sh "${recipe_options[@]}" "$1" "$2" # stage 9

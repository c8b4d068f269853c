#!/usr/bin/env bash
# Stages 9.2 to 9.5: linear accent classifiers on utterance embeddings, and their fusion.
#
# Usage: local/run_accent_embeddings.sh [--option value]... <data-dir> <exp-dir>
#  e.g.: local/run_accent_embeddings.sh --config conf/encoder.conf data exp
# Needs local/run_accent_gmm.sh. Takes the options of run.sh, and any setting as --name value.

set -euo pipefail
# The settings that this script reads. Their defaults are in conf/default.conf.
declare supervector_order phone_model feature_type feature_options max_dropped mono_gaussians mono_iters \
  encoder encoder_layers crop_copies linear_penalty priors abstain false_rejection clip_seconds

root=$(cd -P "$(dirname "$0")/.." && pwd)
. "$root/utils/parse_options.sh"
[ $# = 2 ] || exit_with_usage
load_settings "$1"
corpus_data=$1 data=$1${fold:+/fold$fold} corpus_exp=$2 exp=$2${fold:+/fold$fold}

systems=$(list_embedding_systems "$corpus_data")
# local/train_embedding_classifier.sh
classifier_options=("${jobs[@]}" --fold "$fold" --copies "$crop_copies" --penalty "$linear_penalty"
  --priors "$priors" --abstain "$abstain" --false-rejection "$false_rejection")

if stage 9.2 "Classify GMM supervectors" &&
  { contains_word "$systems" supervector || skip_stage "supervector_order is 0"; }; then
  "$root"/steps/train_background.sh --order "$supervector_order" "$data/train" "$exp/background"
  run_in_background "$root"/local/train_embedding_classifier.sh "${classifier_options[@]}" \
    "$corpus_data/$feature_type" "$data" "$exp/background" "$data/supervectors" "$exp/supervector"
fi

if stage 9.3 "Classify the n-grams of recognised phones" &&
  { contains_word "$systems" phonotactic || skip_stage "it needs phonotactic=true, and transcripts or phone_model"; }; then
  if [ -z "$phone_model" ]; then # the monophones of stage 13, which then reuses them
    phone_model=$exp/asr/mono
    "$root"/steps/make_asr_feats.sh "${jobs[@]}" "${feature_options[@]}" \
      --max-dropped "$max_dropped" --pitch=false "$corpus_data/audited" "$corpus_data/asr_$feature_type"
    "$root"/utils/select_set.sh --fold "${fold:-0}" "$corpus_data/asr_$feature_type" train "$data/asr/$feature_type/train"
    "$root"/steps/prepare_dict.sh ${lexicon:+--lexicon "$lexicon"} \
      "$data/asr/$feature_type/train" ${lm_texts[@]+"${lm_texts[@]}"} ${lm:+"$lm"} "$data/asr/dict"
    "$root"/steps/prepare_lang.sh "$data/asr/dict" "$data/asr/lang"
    "$root"/steps/train_mono.sh "${jobs[@]}" --gaussians "$mono_gaussians" --iters "$mono_iters" \
      "$data/asr/$feature_type/train" "$data/asr/lang" "$phone_model"
  fi
  "$root"/steps/prepare_phone_loop.sh "$phone_model" "$exp/phone_loop"
  "$root"/local/train_embedding_classifier.sh "${classifier_options[@]}" \
    "$corpus_data/$feature_type" "$data" "$exp/phone_loop" "$data/phone_ngrams" "$exp/phonotactic"
fi

if stage 9.4 "Classify the hidden layers of a pretrained encoder" &&
  { contains_word "$systems" encoder || skip_stage "it downloads a model. Add --config conf/encoder.conf"; }; then
  "$root"/steps/prepare_encoder.sh --layers "$encoder_layers" "$encoder" "$corpus_exp/pretrained"
  "$root"/local/train_embedding_classifier.sh "${classifier_options[@]}" \
    "$corpus_data/$feature_type" "$data" "$corpus_exp/pretrained" "$corpus_data/encoder" "$exp/encoder"
fi
wait_for_background

if stage 9.5 "Fuse the systems that improve on dev, and test the result on short clips" &&
  { [ -n "$systems" ] || skip_stage "these settings train no embedding classifier"; }; then
  models=() dev_scores=() test_scores=()
  for system in $systems; do
    models+=("$exp/$system") dev_scores+=("$exp/$system/held_out") test_scores+=("$exp/$system/scores_test")
  done
  for system in mmi_hlda gt_mmi_ad; do
    models+=("$exp/$system") dev_scores+=("$exp/$system/scores_dev") test_scores+=("$exp/$system/scores_test")
  done
  "$root"/steps/train_backend.sh --select=true --priors "$priors" --abstain "$abstain" --false-rejection "$false_rejection" \
    "$data/dev" "${dev_scores[@]}" "$exp/fusion/backend"
  "$root"/steps/decide_accents.sh "$data/dev" "$exp/fusion/backend" "${dev_scores[@]}" "$exp/fusion/decide_dev"
  "$root"/steps/decide_accents.sh "$data/test" "$exp/fusion/backend" "${test_scores[@]}" "$exp/fusion/decide_test"
  "$root"/steps/export_accent_model.sh --audit "$corpus_data/audited" \
    "$data/train" "$data/dev" "$exp/fusion/backend" "${models[@]}" "$exp/fusion/model"
  if [ -n "$clip_seconds" ]; then
    "$root"/steps/test_clips.sh "${jobs[@]}" --seconds "$clip_seconds" "$data/test" "$exp/fusion/model" "$exp/fusion/clips"
  fi
fi

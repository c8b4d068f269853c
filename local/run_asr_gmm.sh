#!/usr/bin/env bash
# Stages 11 to 15: maximum-likelihood GMM-HMM recognisers, from monophones to SAT on HLDA features.
#
# Usage: local/run_asr_gmm.sh [--option value]... <data-dir> <exp-dir>
#  e.g.: local/run_asr_gmm.sh --asr-states 500 data exp
# Needs <data-dir>/all, with transcripts. Takes the options of run.sh, and any setting as
# --name value. Links exp/asr/base to the last system, and data/asr/base_train to its training set.

set -euo pipefail
# The settings that this script reads. Their defaults are in conf/default.conf.
declare feature_type feature_options max_dropped lm_order lm_vocabulary lm_compounds lm_max_ngrams \
  max_g2p_words mono_gaussians mono_iters asr_pitch asr_splice asr_speeds extra_pitch

root=$(cd -P "$(dirname "$0")/.." && pwd)
. "$root/utils/parse_options.sh"
[ $# = 2 ] || exit_with_usage
load_settings "$1"
. "$root/local/asr_options.sh" "$feature_type"
corpus_data=$1 data=$1${fold:+/fold$fold}/asr exp=$2${fold:+/fold$fold}/asr

# The features of the system sat, and the system that it starts from.
sat_feats=$feature_type sat_start=tri
if [ "$asr_pitch" = true ]; then sat_feats=${feature_type}_pitch sat_start=pitch; fi
# The features of the systems hlda and speed.
spliced_feats=$feature_type
if [ "$extra_pitch" = true ]; then spliced_feats=$sat_feats; fi
# --lm may have seen dev's sentences. If its text is known, dev gets a model estimated without them.
test_lm=${lm:-$data/lm} dev_lm=${lm:-$data/lm}
if [ ${#lm_texts[@]} -gt 0 ]; then dev_lm=$data/lm; fi

if stage 11 "Compute the recogniser's features, with and without pitch, and split them"; then
  "$root"/steps/audit_corpus.sh "${jobs[@]}" "$corpus_data/all" "$corpus_data/audited"
  for pitch in false true; do
    if [ $pitch = false ]; then feats=$feature_type; elif [ "$asr_pitch" = true ]; then feats=${feature_type}_pitch; else break; fi
    "$root"/steps/make_asr_feats.sh "${jobs[@]}" "${feature_options[@]}" \
      --max-dropped "$max_dropped" --pitch=$pitch "$corpus_data/audited" "$corpus_data/asr_$feats"
    for set in train dev test; do
      "$root"/utils/select_set.sh --fold "${fold:-0}" "$corpus_data/asr_$feats" $set "$data/$feats/$set"
    done
  done
fi

if stage 12 "Prepare the lexicon and the language model"; then
  text_sources=("$data/$feature_type/train" ${lm_texts[@]+"${lm_texts[@]}"})
  "$root"/steps/prepare_dict.sh ${lexicon:+--lexicon "$lexicon"} --max-g2p-words "$max_g2p_words" \
    "${text_sources[@]}" ${lm:+"$lm"} "$data/dict"
  if [ "$dev_lm" = "$data/lm" ]; then
    # Beside --lm, this model stands in for it on dev. Otherwise it decodes test too.
    if [ -n "$lm" ]; then text_sources=("${lm_texts[@]}") test_dir=; else test_dir=$data/$feature_type/test; fi
    "$root"/steps/train_lm.sh --order "$lm_order" --vocabulary "$lm_vocabulary" --compounds "$lm_compounds" \
      ${test_dir:+--test-dir "$test_dir"} "$data/dict" "$data/$feature_type/dev" "${text_sources[@]}" "$data/lm"
  fi
  "$root"/steps/prepare_lang.sh "$data/dict" "$data/lang"
  "$root"/steps/prepare_lang.sh --max-ngrams "$lm_max_ngrams" --lm "$dev_lm" "$data/dict" "$data/lang_dev"
  "$root"/steps/prepare_lang.sh --max-ngrams "$lm_max_ngrams" --lm "$test_lm" "$data/dict" "$data/lang_test"
fi

if stage 13 "Train monophones from a flat start, then triphones, then triphones with pitch"; then
  "$root"/steps/train_mono.sh "${jobs[@]}" --gaussians "$mono_gaussians" --iters "$mono_iters" \
    "$data/$feature_type/train" "$data/lang" "$exp/mono"
  "$root"/steps/train_triphones.sh "${triphone_options[@]}" "$data/$feature_type/train" "$data/lang" "$exp/mono" "$exp/tri"
  run_in_background "$root"/local/test_recogniser.sh "${decode_options[@]}" "$data/lang" "$data/$feature_type" "$exp/tri"
  if [ "$asr_pitch" = true ]; then
    "$root"/steps/train_triphones.sh "${triphone_options[@]}" \
      "$data/${feature_type}_pitch/train" "$data/lang" "$exp/tri" "$exp/pitch"
    run_in_background "$root"/local/test_recogniser.sh "${decode_options[@]}" \
      "$data/lang" "$data/${feature_type}_pitch" "$exp/pitch"
  fi
fi

if stage 14 "Estimate pronunciation probabilities, and train speaker-adaptively (SAT)"; then
  "$root"/steps/estimate_pron_probs.sh "${jobs[@]}" \
    "$data/$sat_feats/train" "$data/dict" "$data/lang" "$exp/$sat_start" "$data/dict_probs"
  "$root"/steps/prepare_lang.sh "$data/dict_probs" "$data/lang_probs"
  "$root"/steps/prepare_lang.sh --max-ngrams "$lm_max_ngrams" --lm "$dev_lm" "$data/dict_probs" "$data/lang_probs_dev"
  "$root"/steps/prepare_lang.sh --max-ngrams "$lm_max_ngrams" --lm "$test_lm" "$data/dict_probs" "$data/lang_probs_test"
  "$root"/steps/train_triphones.sh "${triphone_options[@]}" --sat=true \
    "$data/$sat_feats/train" "$data/lang_probs" "$exp/$sat_start" "$exp/sat"
  run_in_background "$root"/local/test_recogniser.sh "${decode_options[@]}" "$data/lang_probs" "$data/$sat_feats" "$exp/sat"
fi

if stage 15 "Train on an HLDA projection of spliced frames" &&
  { [ "$asr_splice" != 0 ] || skip_stage "asr_splice is 0"; }; then
  "$root"/steps/train_triphones.sh "${spliced_options[@]}" \
    "$data/$spliced_feats/train" "$data/lang_probs" "$exp/sat" "$exp/hlda"
  run_in_background "$root"/local/test_recogniser.sh "${decode_options[@]}" "$data/lang_probs" "$data/$spliced_feats" "$exp/hlda"
fi
wait_for_background

base=sat base_train=$sat_feats/train
if [ "$asr_splice" != 0 ]; then base=hlda base_train=$spliced_feats/train; fi
if [ -n "$asr_speeds" ]; then
  "$root"/local/tuning/run_speed_perturbation.sh "${recipe_options[@]}" "$1" "$2" # more of stage 15
  base=speed base_train=$spliced_feats/train_speeds
fi

if reaches_stage 15; then
  set_link "$exp/base_gmm" $base
  set_link "$exp/base" $base
  set_link "$data/base_train" "$base_train"
fi

#!/usr/bin/env bash
# Stages 15.1 and 15.2: a recogniser on a pretrained encoder's hidden layers, rescored by Whisper.
#
# Usage: local/run_asr_encoder.sh [--option value]... <data-dir> <exp-dir>
#  e.g.: local/run_asr_encoder.sh --config conf/encoder.conf data exp
# The stock Whisper model is scored too, as the system encoder_stock.
# Needs local/run_asr_gmm.sh. Takes the options of run.sh, and any setting as --name value.
# Links exp/asr/base and data/asr/base_train to its system and training set, and
# exp/asr/final_decoder to the decoder, if there is one.

set -euo pipefail
# The settings that this script reads. Their defaults are in conf/default.conf.
declare feature_type encoder asr_encoder asr_encoder_layers encoder_dim asr_speeds asr_decoder \
  decoder_weight decoder_width

root=$(cd -P "$(dirname "$0")/.." && pwd)
. "$root/utils/parse_options.sh"
[ $# = 2 ] || exit_with_usage
load_settings "$1"
. "$root/local/asr_options.sh" encoder
corpus_data=$1 data=$1${fold:+/fold$fold}/asr corpus_exp=$2 exp=$2${fold:+/fold$fold}/asr

reaches_stage 15.1 || exit 0
rm -f "$exp/final_decoder"
if [ "$asr_encoder" = false ]; then
  if stage 15.1 "Train on the hidden layers of a pretrained encoder"; then
    skip_stage "it downloads a model. Add --config conf/encoder.conf" || true
  fi
  exit 0
fi
gmm_system=$(resolve_link "$exp/base_gmm" 15)
train_set=train${asr_speeds:+_speeds}

if stage 15.1 "Train on the hidden layers of a pretrained encoder"; then
  "$root"/steps/prepare_encoder.sh --layers "${asr_encoder_layers:-top}" "$encoder" "$corpus_exp/asr_pretrained"
  "$root"/steps/encode_data.sh "${jobs[@]}" "$corpus_data/asr_$feature_type" "$corpus_exp/asr_pretrained" "$corpus_data/asr_layers"
  "$root"/steps/train_encoder_lda.sh "${jobs[@]}" --dim "$encoder_dim" \
    "$data/$feature_type/train" "$data/lang_probs" "$gmm_system" "$corpus_data/asr_layers" "$exp/encoder_lda"
  for set in train dev test; do
    "$root"/steps/add_encoder_feats.sh "$data/$feature_type/$set" "$corpus_data/asr_layers" "$exp/encoder_lda" "$data/encoder/$set"
  done
  if [ -n "$asr_speeds" ]; then
    "$root"/steps/label_groups.sh "${jobs[@]}" --regions=false "$data/encoder/train" "$data/encoder/voiced"
    "$root"/steps/perturb_speed.sh "${jobs[@]}" --speeds "$asr_speeds" --encoder "$exp/encoder_lda" \
      "$data/encoder/voiced" "$data/encoder/train_speeds"
  fi
  "$root"/steps/train_triphones.sh "${spliced_options[@]}" \
    "$data/encoder/$train_set" "$data/lang_probs" "$gmm_system" "$exp/encoder_feats"
  "$root"/local/test_recogniser.sh "${decode_options[@]}" "$data/lang_probs" "$data/encoder" "$exp/encoder_feats"
fi
set_link "$exp/base" encoder_feats
set_link "$data/base_train" "encoder/$train_set"

is_whisper=true
if grep -qs '"model_type": "wav2vec2"' "$corpus_exp/asr_pretrained/config.json"; then is_whisper=false; fi

if stage 15.1 "Score the stock Whisper model on the test set, for comparison" &&
  { $is_whisper || skip_stage "a wav2vec 2.0 encoder writes no words"; }; then
  "$root"/steps/score_whisper_model.sh "${jobs[@]}" "$encoder" "$data/$feature_type/test" "$exp/encoder_stock/score_test"
fi

# The decoder attends to the top layer of a Whisper encoder.
has_decoder=$asr_decoder
if ! $is_whisper || [ -n "$asr_encoder_layers" ]; then has_decoder=false; fi

if stage 15.2 "Rescore its lattices with Whisper's decoder" &&
  { [ "$has_decoder" = true ] || skip_stage "it needs asr_decoder=true and a Whisper model's top layer"; }; then
  "$root"/steps/prepare_decoder.sh "$encoder" "$corpus_exp/asr_decoder"
  for set in dev test; do
    "$root"/steps/rescore_with_decoder.sh "${jobs[@]}" --weight "$decoder_weight" --width "$decoder_width" \
      --acoustic-scale "$decode_acoustic_scale" "$exp/encoder_feats/graph_$set" "$exp/encoder_feats/decode_$set" \
      "$corpus_data/asr_layers" "$corpus_exp/asr_decoder" "$exp/decoder/decode_$set"
  done
  "$root"/local/score_recogniser.sh "${jobs[@]}" --first-pass "$exp/encoder_feats" \
    "$data/encoder" "$exp/encoder_feats" "$exp/decoder"
  "$root"/steps/make_ctm.sh "${jobs[@]}" "$data/encoder/test" "$exp/encoder_feats/graph_test" "$exp/encoder_feats" \
    "$exp/decoder/decode_test" "$exp/decoder/score_test" "$exp/decoder/ctm_test"
fi
if reaches_stage 15.2 && [ "$has_decoder" = true ]; then set_link "$exp/final_decoder" decoder; fi

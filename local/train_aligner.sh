#!/usr/bin/env bash
# Trains triphones on all the transcribed speech of a corpus, for `pyaccent align`. It needs no dev
# or test speakers, so run.sh runs it in place of stages 2 to 25 if the corpus has too few speakers.
#
# Usage: local/train_aligner.sh [--option value]... <data-dir> <exp-dir>
#  e.g.: local/train_aligner.sh --lexicon lexicon.txt data exp
# Needs <data-dir>/all, with transcripts. Takes the options of run.sh, and any setting as
# --name value. Exports <exp-dir>/align_model. Its WER on new speech is not measured.

set -euo pipefail
# The settings that this script reads. Their defaults are in conf/default.conf.
declare feature_type feature_options max_dropped max_g2p_words lm_order lm_max_ngrams mono_gaussians mono_iters

root=$(cd -P "$(dirname "$0")/.." && pwd)
. "$root/utils/parse_options.sh"
[ $# = 2 ] || exit_with_usage
load_settings "$1"
. "$root/local/asr_options.sh" "$feature_type"
corpus_data=$1 data=$1/aligner exp=$2/aligner model_dir=$2/align_model
train=$corpus_data/asr_$feature_type

if stage 11 "Compute the features of the whole corpus"; then
  "$root"/steps/audit_corpus.sh "${jobs[@]}" "$corpus_data/all" "$corpus_data/audited"
  "$root"/steps/make_asr_feats.sh "${jobs[@]}" "${feature_options[@]}" \
    --max-dropped "$max_dropped" --pitch=false "$corpus_data/audited" "$train"
fi

if stage 12 "Prepare the lexicon, and a language model of the transcripts"; then
  "$root"/steps/prepare_dict.sh ${lexicon:+--lexicon "$lexicon"} --max-g2p-words "$max_g2p_words" "$train" "$data/dict"
  "$root"/steps/train_lm.sh --order "$lm_order" "$data/dict" "$train" "$train" "$data/lm"
  "$root"/steps/prepare_lang.sh --max-ngrams "$lm_max_ngrams" --lm "$data/lm" "$data/dict" "$data/lang"
fi

if stage 13 "Train monophones and triphones on the whole corpus, and export them"; then
  "$root"/steps/train_mono.sh "${jobs[@]}" --gaussians "$mono_gaussians" --iters "$mono_iters" \
    "$train" "$data/lang" "$exp/mono"
  "$root"/steps/train_triphones.sh "${triphone_options[@]}" "$train" "$data/lang" "$exp/mono" "$exp/tri"
  # An exported model has a graph and an LM weight, which alignment does not use.
  "$root"/steps/make_graph.sh "$data/lang" "$exp/tri" "$exp/tri/graph"
  "$root"/steps/decode_data.sh "${decode_options[@]}" "$exp/tri/graph" "$train" "$exp/tri" "$exp/tri/decode_train"
  "$root"/steps/score_lattices.sh --nj "$nj" "$train" "$exp/tri/graph" "$exp/tri/decode_train" "$exp/tri/score_train"
  "$root"/steps/export_asr_model.sh "${search_options[@]}" --train-data "$train" \
    "$exp/tri" "$data/lang" "$exp/tri/graph" "$exp/tri/score_train" builtin "$model_dir"
  printf 'That WER is on the training speech. Align with:\n  . %q; pyaccent align %q %q --output-dir aligned\n' \
    "$root/path.sh" "$model_dir" "$corpus_data/all" >&2
fi

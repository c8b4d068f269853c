#!/usr/bin/env bash
# Stage 24: whole shows through the whole chain, for the second paper's Tables 3 and 4.
#
# Usage: local/run_broadcast.sh [--option value]... <data-dir> <exp-dir>
#  e.g.: local/run_broadcast.sh --accent-rule sum data exp
# Decodes with the system that exp/asr/final links to, so it needs local/run_accent_adaptation.sh.
# Takes the options of run.sh, and any setting as --name value.

set -euo pipefail
# The settings that this script reads. Their defaults are in conf/default.conf.
declare feature_type music accent_rule

root=$(cd -P "$(dirname "$0")/.." && pwd)
. "$root/utils/parse_options.sh"
[ $# = 2 ] || exit_with_usage
load_settings "$1"
data=$1${fold:+/fold$fold}/asr exp=$2${fold:+/fold$fold}/asr

stage 24 "Partition whole shows, identify their accents, and transcribe them" || exit 0
[ "$feature_type" != corpus ] || skip_stage "it needs audio, and feature_type is corpus" || exit 0
base=$(resolve_link "$exp/base" 15)
final=$(resolve_link "$exp/final" 18)
train=$(resolve_link "$data/base_train" 15)
feats=${train%/*}
. "$root/local/asr_options.sh" "${feats##*/}"
encoder_lda=
if [ "$feats" = "$data/encoder" ]; then encoder_lda=$exp/encoder_lda; fi

# Broadcast news consists of shows. For other corpora, they are assembled from the test set.
shows=$feats/test
if [ "$corpus" != bn ]; then
  shows=$data/shows
  "$root"/steps/align_data.sh "${jobs[@]}" "$feats/test" "$data/lang_probs" "$base" "$base/ali_test"
  "$root"/local/assemble_shows.sh "${jobs[@]}" ${music:+--music "$music"} \
    "$feats/test" "$data/lang_probs" "$base/ali_test" "$shows"
fi
"$root"/steps/partition_shows.sh "${jobs[@]}" "$shows" "$exp/partitioner" "$data/found"
for segmentation in true found; do
  if [ $segmentation = true ]; then segments=$shows; else segments=$data/found; fi
  "$root"/steps/make_asr_feats.sh "${jobs[@]}" --like "$final" ${encoder_lda:+--encoder "$encoder_lda"} \
    "$segments" "$data/${segmentation}_feats"
done

systems="true_segments show_id" scored_partition=$data/found
if has_regions "$exp"; then systems="$systems speaker_id" scored_partition=$data/speaker_id; fi

transcribe_shows() { # <data-dir> <out-system>
  local speech=$1 out=$2 lattices=$2/decode_test
  "$root"/steps/decode_data.sh "${decode_options[@]}" --mllr=true "$base/graph_test" "$speech" "$final" "$lattices"
  if [ -f "$data/lang_probs_test/full.arpa" ]; then
    lattices=$out/rescored_test
    "$root"/steps/rescore_lattices.sh --acoustic-scale "$decode_acoustic_scale" \
      "$data/lang_probs_test" "$out/decode_test" "$lattices"
  fi
  "$root"/steps/score_lattices.sh --nj "$nj" --tuned "$exp/consensus/score_dev" \
    "$speech" "$base/graph_test" "$lattices" "$out/words_test"
  "$root"/steps/make_ctm.sh "${jobs[@]}" \
    "$speech" "$base/graph_test" "$final" "$out/decode_test" "$out/words_test" "$out/ctm_test"
  "$root"/steps/score_ctm.sh "$shows" "$out/ctm_test" "$out/score_test"
}

for system in $systems; do
  case $system in
    true_segments) speech=$data/true_feats identify_by=show ;;
    show_id) speech=$data/found_feats identify_by=show ;;
    speaker_id) speech=$data/found_feats identify_by=speaker ;;
  esac
  if has_regions "$exp"; then
    "$root"/steps/identify_accents.sh "${jobs[@]}" --by "$identify_by" --rule "$accent_rule" \
      "$speech" "$exp/region_model" "$data/$system"
    speech=$data/$system
  fi
  run_in_background transcribe_shows "$speech" "$exp/$system"
done
"$root"/steps/score_partition.sh "$shows" "$scored_partition" "$exp/partition"

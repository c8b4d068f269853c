#!/usr/bin/env bash
# Stages 16 to 20: MLLR, gender-dependent models, MMIE, rescoring and consensus decoding.
#
# Usage: local/run_asr_mmi.sh [--option value]... <data-dir> <exp-dir>
#  e.g.: local/run_asr_mmi.sh --mmie-iters 4 data exp
# Starts from the system that exp/asr/base links to. Takes the options of run.sh, and any setting
# as --name value. Links exp/asr/final to the MMIE system.

set -euo pipefail
# The settings that this script reads. Their defaults are in conf/default.conf.
declare decode_max_active gender_tau mmie_iters partner_splice partner_dim

root=$(cd -P "$(dirname "$0")/.." && pwd)
. "$root/utils/parse_options.sh"
[ $# = 2 ] || exit_with_usage
load_settings "$1"
corpus_data=$1 data=$1${fold:+/fold$fold}/asr exp=$2${fold:+/fold$fold}/asr

reaches_stage 16 || exit 0
base=$(resolve_link "$exp/base" 15)
train=$(resolve_link "$data/base_train" 15)
feats=${train%/*}
. "$root/local/asr_options.sh" "${feats##*/}"

if stage 16 "Adapt the means to each test speaker by MLLR"; then
  run_in_background "$root"/local/test_mllr.sh "${decode_options[@]}" "$feats" "$base" "$base" "$exp/mllr"
fi

if stage 17 "Adapt to each gender by MAP" &&
  { has_genders "$corpus_data" || skip_stage "the corpus names no genders"; }; then
  "$root"/steps/label_groups.sh "${jobs[@]}" --regions=false "$train" "$data/groups/train_genders"
  "$root"/steps/train_map.sh "${jobs[@]}" --by gender --tau "$gender_tau" \
    "$data/groups/train_genders" "$data/lang_probs" "$base" "$exp/gender"
  run_in_background "$root"/local/test_mllr.sh "${decode_options[@]}" "$feats" "$base" "$exp/gender" "$exp/gender"
fi

if stage 18 "Train by MMIE on lattices"; then
  initial_system=$base mmie_train=$train
  if has_genders "$corpus_data"; then initial_system=$exp/gender mmie_train=$data/groups/train_genders; fi
  "$root"/steps/make_denlats.sh "${jobs[@]}" --acoustic-scale "$mmie_scale" --max-active "$decode_max_active" \
    "$mmie_train" "$data/lang_probs" "$base" "$base/denlats"
  "$root"/steps/train_mmi.sh "${mmie_options[@]}" --iters "$mmie_iters" \
    "$mmie_train" "$data/lang_probs" "$initial_system" "$base/denlats" "$exp/mmie"
  "$root"/local/test_mllr.sh "${decode_options[@]}" "$feats" "$base" "$exp/mmie" "$exp/mmie"
fi
if reaches_stage 18; then set_link "$exp/final" mmie; fi

# steps/prepare_lang.sh keeps full.arpa only if it pruned the language model for the graph.
mmie_lattices=$exp/mmie
if [ -f "$data/lang_probs_test/full.arpa" ]; then mmie_lattices=$exp/rescored; fi

if stage 19 "Rescore with the full language model, decode by consensus, and write CTM"; then
  if [ "$mmie_lattices" = "$exp/rescored" ]; then
    for set in dev test; do
      "$root"/steps/rescore_lattices.sh --acoustic-scale "$decode_acoustic_scale" \
        "$data/lang_probs_$set" "$exp/mmie/decode_$set" "$exp/rescored/decode_$set"
    done
    "$root"/local/score_recogniser.sh "${jobs[@]}" "$feats" "$base" "$exp/rescored"
  fi
  "$root"/local/score_recogniser.sh "${jobs[@]}" --consensus true "$feats" "$base" "$mmie_lattices" "$exp/consensus"
  "$root"/steps/make_ctm.sh "${jobs[@]}" "$feats/test" "$base/graph_test" "$exp/mmie" \
    "$exp/mmie/decode_test" "$exp/consensus/score_test" "$exp/consensus/ctm_test"
fi

if stage 20 "Train a second system on wider splices, and combine the systems' lattices" &&
  { [ "$partner_splice" != 0 ] || skip_stage "partner_splice is 0"; }; then
  "$root"/steps/train_triphones.sh "${spliced_options[@]}" --splice "$partner_splice" --dim "$partner_dim" \
    "$train" "$data/lang_probs" "$base" "$exp/partner"
  for set in dev test; do
    "$root"/steps/make_graph.sh "$data/lang_probs_$set" "$exp/partner" "$exp/partner/graph_$set"
    "$root"/steps/decode_data.sh "${decode_options[@]}" --mllr=true \
      "$exp/partner/graph_$set" "$feats/$set" "$exp/partner" "$exp/partner/decode_$set"
  done
  other_systems="partner sat"
  if [ "$feats" = "$data/encoder" ]; then other_systems=partner; fi # sat is far weaker than these
  lattice_systems=("$mmie_lattices")
  for system in $other_systems; do
    if [ "$mmie_lattices" = "$exp/rescored" ]; then
      for set in dev test; do
        "$root"/steps/rescore_lattices.sh --acoustic-scale "$decode_acoustic_scale" \
          "$data/lang_probs_$set" "$exp/$system/decode_$set" "$exp/${system}_rescored/decode_$set"
      done
      system=${system}_rescored
    fi
    lattice_systems+=("$exp/$system")
  done
  "$root"/local/score_recogniser.sh "${jobs[@]}" "$feats" "$base" "${lattice_systems[@]}" "$exp/combined"
  "$root"/steps/make_ctm.sh "${jobs[@]}" "$feats/test" "$base/graph_test" "$exp/mmie" \
    "$exp/mmie/decode_test" "$exp/combined/score_test" "$exp/combined/ctm_test"
fi

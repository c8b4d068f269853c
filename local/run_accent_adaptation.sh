#!/usr/bin/env bash
# Stages 21 to 23: the accent-adapted recognisers of Vergyri, Lamel and Gauvain (2010).
#
# Usage: local/run_accent_adaptation.sh [--option value]... <data-dir> <exp-dir>
#  e.g.: local/run_accent_adaptation.sh --accent-tau 3 data exp
# Needs local/run_asr_mmi.sh, and stage 3 for the accent identifier. Takes the options of run.sh,
# and any setting as --name value. A region is a speaker's entry in spk2region, or else the accent.
# The baseline, `pooled`, has the gender-dependent, MMIE-trained models of stage 18. Each adapted
# system differs from it only by accent.
# Links exp/asr/final to the adapted system, and exp/asr/final_classifier to the accent classifier
# that selects among its models.

set -euo pipefail
# The settings that this script reads. Their defaults are in conf/default.conf.
declare baseline_region accent_tau accent_variants accent_final accent_dev adaptations accent_clusters mmie_iters \
  cluster_tau music partition_threshold partition_iters ubm_order ubm_tau region_classifier region_abstain \
  linear_penalty accent_rule

root=$(cd -P "$(dirname "$0")/.." && pwd)
. "$root/utils/parse_options.sh"
[ $# = 2 ] || exit_with_usage
load_settings "$1"
corpus_data=$1 accent_data=$1${fold:+/fold$fold} accent_exp=$2${fold:+/fold$fold}
data=$accent_data/asr exp=$accent_exp/asr

reaches_stage 21 || exit 0
base=$(resolve_link "$exp/base" 15)
train=$(resolve_link "$data/base_train" 15)
feats=${train%/*}
. "$root/local/asr_options.sh" "${feats##*/}"
. "$root/local/adaptation_options.sh"
. "$root/local/accent_options.sh"
inputs=("$data/groups/train_asr" "$data/lang_probs")

if stage 21 "Count the regions; train on one region, and test the accent-independent systems"; then
  "$root"/steps/count_regions.sh "$feats/train" "$feats/test" "$exp/regions"
  if has_regions "$exp"; then
    "$root"/steps/select_region.sh --region "$baseline_region" --mixed=false "$train" "$feats/one_region"
    "$root"/steps/select_region.sh --region "$baseline_region" --mixed=true "$train" "$feats/equal_hours"
    for system in one_region equal_hours; do
      "$root"/steps/train_triphones.sh "${spliced_options[@]}" --same-size=true \
        "$feats/$system" "$data/lang_probs" "$base" "$exp/$system"
      "$root"/steps/make_graph.sh "$data/lang_probs_test" "$exp/$system" "$exp/$system/graph_test"
      run_in_background "$root"/local/test_adapted.sh "${decode_options[@]}" --new-transforms true \
        --graph "$exp/$system/graph_test" "$feats/test" "$base" "$exp/$system" "$exp/$system"
    done
    # Like those two, pooled_ml is gender-independent and trained by maximum likelihood.
    "$root"/steps/score_lattices.sh --nj "$nj" --tuned "$base/score_dev" \
      "$feats/test" "$base/graph_test" "$base/decode_test" "$exp/pooled_ml/score_test"
  fi
  if has_regions "$exp" || contains_word "$adaptations" clusters ||
    skip_stage "the training set has fewer than two regions"; then
    "$root"/steps/label_groups.sh "${jobs[@]}" "$train" "$data/groups/train_asr"
    "$root"/steps/label_groups.sh "${jobs[@]}" "$feats/test" "$data/groups/test_asr"
    [ "$accent_dev" = false ] || "$root"/steps/label_groups.sh "${jobs[@]}" "$feats/dev" "$data/groups/dev_asr"
    run_in_background "$root"/local/test_adapted.sh "${adapted_options[@]}" \
      "$feats/test" "$base" "$exp/mmie" "$exp/pooled"
  fi
fi

if stage 22 "Adapt to each region and gender by MAP, and test every model on every region" &&
  { has_regions "$exp" || skip_stage "the training set has fewer than two regions"; }; then
  map_options=("${jobs[@]}" --tau "$accent_tau")
  "$root"/steps/train_map.sh "${map_options[@]}" --offsets=true --by both "${inputs[@]}" "$exp/mmie" "$exp/accent_aware"
  run_in_background "$root"/local/test_adapted.sh "${adapted_options[@]}" \
    "$feats/test" "$base" "$exp/accent_aware" "$exp/accent_aware"

  for variant in $accent_variants; do
    system=$exp/aware_$variant
    if [ "$variant" = no_gender ]; then
      "$root"/steps/train_map.sh "${map_options[@]}" --offsets=true --by accent "${inputs[@]}" "$exp/mmie" "$system"
    else # the paper's order: MAP from a maximum-likelihood system, then stage 18's MMIE
      prior_system=$base map_by=accent all_accents=true
      if has_genders "$corpus_data"; then map_by=both; fi
      if has_genders "$corpus_data" && [ "$variant" = two_step ]; then prior_system=$exp/gender; fi
      if [ "$variant" = mmie_own ]; then all_accents=false; fi
      "$root"/steps/train_map.sh "${map_options[@]}" --by $map_by "${inputs[@]}" "$prior_system" "${system}_start"
      "$root"/steps/train_mmi.sh "${mmie_options[@]}" --iters "$mmie_iters" --all-accents=$all_accents \
        "${inputs[@]}" "${system}_start" "$base/denlats" "$system"
    fi
    run_in_background "$root"/local/test_adapted.sh "${adapted_options[@]}" \
      "$feats/test" "$base" "$system" "$system"
  done

  region_number=0
  while IFS= read -r region <&3; do
    region_number=$((region_number + 1))
    run_in_background "$root"/local/test_adapted.sh "${test_options[@]}" --accent="$region" \
      --labelled-data "$data/groups/test_asr" "$feats/test" "$base" "$exp/$accent_final" "$exp/adapt$region_number"
  done 3<"$exp/regions/regions"
fi

# Stages 22.1 to 22.3 are experiments, which run only if the setting `adaptations` names them.
for experiment in mmi_map pronunciations regional_lm; do
  if contains_word "$adaptations" $experiment; then
    wait_for_background
    "$root"/local/tuning/run_$experiment.sh "${recipe_options[@]}" "$1" "$2"
  fi
done

if stage 22.4 "Adapt to clusters of speakers, with no accent labels" &&
  { contains_word "$adaptations" clusters || skip_stage "adaptations does not name clusters"; }; then
  "$root"/steps/cluster_speakers.sh "${jobs[@]}" --clusters "$accent_clusters" \
    "$train" "$data/lang_probs" "$base" "$data/clustered"
  "$root"/steps/train_map.sh "${jobs[@]}" --offsets=true --by cluster --tau "$cluster_tau" \
    "$data/clustered" "$data/lang_probs" "$exp/mmie" "$exp/clusters"
  run_in_background "$root"/local/test_adapted.sh "${adapted_options[@]}" \
    "$feats/test" "$base" "$exp/clusters" "$exp/clusters"
fi

if stage 23 "Train the partitioner and the paper's GMM-UBM accent identifier"; then
  "$root"/steps/train_partitioner.sh "${jobs[@]}" ${music:+--music "$music"} --threshold "$partition_threshold" \
    --detector-iters "$partition_iters" --embedder-iters "$partition_iters" "$feats/train" "$exp/partitioner"
  if has_regions "$exp"; then
    for set in train dev; do
      "$root"/steps/label_groups.sh "${jobs[@]}" "$accent_data/$set" "$data/groups/$set"
    done
    "$root"/steps/train_ubm.sh "${jobs[@]}" --order "$ubm_order" --tau "$ubm_tau" "$data/groups/train" "$exp/ubm"
    "$root"/local/score_classifier.sh "${scoring_options[@]}" --sets dev "$data/groups" "$exp/ubm"
    "$root"/steps/export_accent_model.sh "$data/groups/train" "$data/groups/dev" "$exp/ubm/backend" \
      "$exp/ubm" "$exp/region_model"
  fi
fi

reaches_stage 23 || exit 0
rm -f "$exp/final_classifier"
has_regions "$exp" || exit 0
set_link "$exp/final" "$accent_final"
set_link "$exp/final_classifier" region_model

# region_classifier names an accent model's directory, stage 23's ubm, or the embeddings to train one on.
if [ "$region_classifier" = auto ]; then
  region_classifier=$(list_embedding_systems "$1" | grep -vx phonotactic | tail -n 1) || region_classifier=ubm
fi
contains_word "$adaptations" chosen || region_classifier=
classifier=$exp/region_choice identification_rule=sum
case $region_classifier in
  ubm) classifier=$exp/region_model identification_rule=$accent_rule ;;
  supervector) extractor=$accent_exp/background embeddings=$accent_data/supervectors ;;
  phonotactic) extractor=$accent_exp/phone_loop embeddings=$accent_data/phone_ngrams ;;
  encoder) extractor=$2/pretrained embeddings=$1/encoder ;;
  *) classifier=$region_classifier ;;
esac

if stage 23.1 "Select each speaker's model by their identified region" &&
  { [ -n "$classifier" ] || skip_stage "it needs 'chosen' in adaptations, and a region_classifier"; }; then
  if [ "$classifier" = "$exp/region_choice" ]; then
    sets=$accent_data/${region_classifier}_sets linear=$exp/region_classifier
    "$root"/steps/train_linear.sh "${jobs[@]}" --regions=true --penalty "$linear_penalty" \
      --crops "${embeddings}_crops" "$extractor" "$sets/train" "$sets/dev" "$linear"
    "$root"/steps/train_backend.sh --priors estimated --abstain "$region_abstain" --false-rejection 0 \
      "$linear/held_out" "$linear/held_out" "$linear/backend"
    "$root"/steps/export_accent_model.sh "$accent_data/train" "$accent_data/dev" "$linear/backend" "$linear" "$classifier"
  fi
  "$root"/steps/identify_accents.sh "${jobs[@]}" --rule "$identification_rule" "$data/groups/test_asr" "$classifier" "$data/chosen"
  "$root"/local/test_adapted.sh "${test_options[@]}" --labelled-data "$data/chosen" \
    "$feats/test" "$base" "$exp/$accent_final" "$exp/chosen"
fi
wait_for_background

if reaches_stage 23.1 && [ "$classifier" = "$exp/region_choice" ]; then
  set_link "$exp/final_classifier" region_choice
elif reaches_stage 23.1 && [ -n "$classifier" ] && [ "$region_classifier" != ubm ]; then
  set_link "$exp/final_classifier" "$(readlink -f -- "$classifier")"
fi

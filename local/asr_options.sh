# shellcheck shell=bash
# Step options that several of the recogniser's scripts share. Source it after load_settings, as:
#   . local/asr_options.sh <features>
# <features> names the directory of the features that the script decodes, such as plp_pitch or encoder.
# shellcheck disable=SC2034  # the sourcing script uses the arrays
declare jobs asr_states asr_gaussians asr_iters asr_min_count asr_max_per_state \
  asr_silence_gaussians asr_variance_floor asr_splice asr_dim extra_states extra_gaussians \
  encoder_sat encoder_dim encoder_acoustic_scale encoder_lattice_beam encoder_mmie_scale \
  decode_beam decode_max_active cmllr_passes mllr_tau mmie_e mmie_tau mmie_boost

# steps/train_triphones.sh, for the paper's systems: tri, pitch and sat
tree_options=("${jobs[@]}" --min-count "$asr_min_count" --max-per-state "$asr_max_per_state"
  --silence-gaussians "$asr_silence_gaussians" --variance-floor "$asr_variance_floor")
triphone_options=("${tree_options[@]}" --states "$asr_states" --gaussians "$asr_gaussians" --iters "$asr_iters")

# steps/train_triphones.sh, for the systems on spliced frames: hlda and those after it
spliced_options=("${tree_options[@]}" --states "$extra_states" --gaussians "$extra_gaussians")
if [ "$1" = encoder ]; then
  spliced_options+=(--iters 8 --sat="$encoder_sat" --splice 1 --dim "$encoder_dim")
  decode_acoustic_scale=$encoder_acoustic_scale
  decode_lattice_beam=$encoder_lattice_beam
  mmie_scale=$encoder_mmie_scale
else
  spliced_options+=(--iters "$asr_iters" --sat=true --splice "$asr_splice" --dim "$asr_dim")
fi

# steps/export_asr_model.sh; steps/decode_data.sh
search_options=(--beam "$decode_beam" --max-active "$decode_max_active" --lattice-beam "$decode_lattice_beam"
  --acoustic-scale "$decode_acoustic_scale" --cmllr-passes "$cmllr_passes" --mllr-tau "$mllr_tau")
decode_options=("${jobs[@]}" "${search_options[@]}")

# steps/train_mmi.sh and steps/train_mmi_map.sh
mmie_options=("${jobs[@]}" --e "$mmie_e" --tau "$mmie_tau" --boost "$mmie_boost" --acoustic-scale "$mmie_scale")

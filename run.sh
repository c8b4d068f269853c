#!/usr/bin/env bash
# Trains and tests accent classifiers, after Choueiter, Zweig and Nguyen (2008), and recognisers
# of accented speech, after Vergyri, Lamel and Gauvain (2010).
#
# Usage: ./run.sh [--option value]...
#   --corpus NAME      demo (synthetic; the default), folders, table, kaldi, common-voice, saa,
#                      fae or bn; or, from local/download_corpus.sh, speechocean, openslr83,
#                      openslr70 or vctk
#   --corpus-dir DIR   the path of that corpus; see docs/corpora.md
#   --work-dir DIR     the parent of data/ and exp/ (the current directory)
#   --only accent|asr  run only the first paper's stages (2 to 10), or the second's (11 to 25)
#   --stage N          the first stage to run, such as 4 or 9.2; up-to-date steps are skipped
#   --stop-stage N     the last stage to run
#   --force            rerun the selected stages, even where their outputs are up to date
#   --fold N|all       test on this fold, or cross-validate (the corpus's fixed split)
#   --config FILE      settings that override conf/default.conf, such as conf/paper.conf
#   --set KEY=VALUE    one setting that overrides those, such as feature_type=mfcc; may be repeated
#   --tag NAME         write this experiment to exp/tag-NAME, and reuse unchanged steps
#   --lexicon FILE     pronunciations, or a Kaldi dictionary directory (CMUdict)
#   --lm ARPA          a language model (estimated from the transcripts and --lm-text)
#   --lm-text FILE     more text for it, one sentence a line; may be repeated (common-voice's lm_text.txt)
#   --nj N             parallel jobs (one for each core)
#   --cmd LAUNCHER     run jobs through a Kaldi-style launcher (see cmd.sh)

set -euo pipefail
corpus=
corpus_dir=
work_dir=
only=
tag=
# The settings that this script reads. Their defaults are in conf/default.conf.
declare min_speakers max_speakers max_utterances split_seed sox_pipes sox_rate feature_type \
  region_classifier

root=$(cd -P "$(dirname "$0")" && pwd)
. "$root/utils/parse_options.sh"
. "$root/utils/work_dir.sh"
[ $# = 0 ] || exit_with_error 2 "'$1' is not an option. See: $0 --help"
[[ $only =~ ^(accent|asr|)$ ]] || exit_with_error 2 "--only takes accent or asr, not '$only'."
[[ $tag =~ ^[A-Za-z0-9._+=-]*$ ]] || exit_with_error 2 "--tag takes letters, digits and . _ + = - only."

work=${work_dir:+${work_dir%/}/}
data=${work}data${tag:+/tag-$tag}
exp=${work}exp${tag:+/tag-$tag}
if [ "$only" = accent ] && reaches_stage 10; then stop_stage=10; fi
select_corpus "$work"
load_settings "$data"
begin_run "$work" "$data" "$exp" # set-up, locks, and the record that steps check their inputs against
options=("${recipe_options[@]}" --stage "$stage")

if stage 1 "Import the corpus, and assign each speaker a set and a fold"; then
  source_dir=$corpus_dir
  if [ "$corpus" = demo ]; then
    source_dir=${work}data/demo
    "$root"/local/synthesise_demo.sh "${jobs[@]}" "$source_dir"
  fi
  "$root"/local/prepare_corpus.sh --corpus "$corpus" --min-speakers "$min_speakers" \
    --max-speakers "$max_speakers" --max-utterances "$max_utterances" --split-seed "$split_seed" \
    --sox-pipes="$sox_pipes" --sox-rate "$sox_rate" "$source_dir" "$data/all"
  record_corpus "$work"
fi

if [ "$only" != accent ] && reaches_stage 11 && has_transcripts "$data" && ! has_held_out_sets "$data"; then
  echo "== The corpus has too few speakers for dev and test sets, so only a model to align with is trained." >&2
  "$root"/local/train_aligner.sh "${options[@]}" "$data" "$exp"
  exit
fi

run_accent=true run_asr=true
if ! has_accents "$data"; then
  run_accent=false
  echo "== Skipped stages 2 to 10: the corpus has no accent labels (utt2lang), or only one." >&2
fi
if ! reaches_stage 11; then
  run_asr=false
elif ! has_transcripts "$data"; then
  run_asr=false
  echo "== Skipped stages 11 to 25: the corpus has no transcripts (text)." >&2
fi
[ "$only" != accent ] || $run_accent || exit_with_error 1 "--only accent needs two or more accents."
[ "$only" != asr ] || has_transcripts "$data" || exit_with_error 1 "--only asr needs transcripts."
if [ "$feature_type" = corpus ]; then
  [ -f "$data/all/feats.scp" ] ||
    exit_with_error 1 "feature_type=corpus needs a Kaldi corpus with a feats.scp. Choose another feature_type."
  echo "== With the corpus's own features, these are skipped, since they need audio: pitch, phone n-grams," \
    "short clips, stage 24, and the test of the exported recogniser." >&2
fi
# Without stages 9.2 to 9.4 there are no embeddings for stage 23.1's classifier.
if [ "$only" = asr ] && [ "$region_classifier" = auto ]; then options+=(--set region_classifier=ubm); fi

folds=$(list_folds "$data")
first_fold=$(head -n 1 <<<"$folds") last_fold=$(tail -n 1 <<<"$folds")
for number in $folds; do
  arguments=("${options[@]}" --fold "${number#0}" "$data" "$exp")

  if $run_accent && [ "$only" = asr ]; then
    # The second paper's accent identifier is trained on the features of stages 2 and 3.
    reaches_stage 3 && accent_stop_stage=3 || accent_stop_stage=$stop_stage
    "$root"/local/run_accent_gmm.sh "${options[@]}" --fold "${number#0}" --stop-stage "$accent_stop_stage" "$data" "$exp"
  elif $run_accent; then
    "$root"/local/run_accent_gmm.sh "${arguments[@]}"        # stages 2 to 9: the first paper
    "$root"/local/run_accent_embeddings.sh "${arguments[@]}" # 9.2 to 9.5
    if [ "$number" = "$first_fold" ]; then
      "$root"/local/export_classifier.sh "${arguments[@]}" "$exp/accent_model"
    fi
    if [ "$number" = "$last_fold" ] && stage 10 "Report on the classifiers"; then
      "$root"/local/make_report.sh "${options[@]}" "$data" "$exp"
    fi
  fi

  if $run_asr; then
    "$root"/local/run_asr_gmm.sh "${arguments[@]}"           # 11 to 15
    "$root"/local/run_asr_encoder.sh "${arguments[@]}"       # 15.1 and 15.2
    "$root"/local/run_asr_mmi.sh "${arguments[@]}"           # 16 to 20
    "$root"/local/run_accent_adaptation.sh "${arguments[@]}" # 21 to 23.1: the second paper
    if [ "$number" = "$first_fold" ]; then
      "$root"/local/export_recogniser.sh "${arguments[@]}" "$exp/asr_model"
    fi
    "$root"/local/run_whisper_adaptation.sh "${arguments[@]}" # 23.5 and 23.6
    "$root"/local/run_broadcast.sh "${arguments[@]}"         # 24
  fi
done

# A run that stops among the recognisers reports too, so that no earlier run's report remains.
if $run_asr; then
  if stage 25 "Report on the classifiers and the recognisers" ||
    { reaches_stage 13 && ! reaches_stage 25 && reaches_stage "$stage"; }; then
    "$root"/local/make_report.sh "${options[@]}" "$data" "$exp"
  fi
fi

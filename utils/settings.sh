# shellcheck shell=bash
# Reading the recipe's settings from conf/ and the command line. Sourced by utils/parse_options.sh.
# shellcheck disable=SC2034  # the recipe's scripts use the variables that load_settings assigns
declare root stage stop_stage fold jobs lm_texts config_files setting_overrides accent_variants \
  accent_final adaptations asr_encoder encoder region_classifier music_dir feature_type

exit_with_error() { # <status> <message>
  echo "error: $2" >&2
  exit "$1"
}

# Prints the script's header comment. That of run.sh is followed by the list of stages.
print_usage() {
  sed -n '2,/^$/s/^# \{0,1\}//p' "$0"
  [ "$0" -ef "$root/run.sh" ] || return 0
  printf '\nStages:\n'
  sed -n 's/^ *\(if \)\{0,1\}stage \([0-9][0-9.]*\) "\([^"]*\)".*/  \2	\3/p' \
    "$0" "$root"/local/run_*.sh "$root"/local/tuning/run_*.sh | sort -s -n -k1,1 -u
}

exit_with_usage() {
  print_usage >&2
  exit 2
}

contains_word() { [[ " ${1//$'\n'/ } " = *" $2 "* ]]; } # <list> <word>

setting_names=$(sed -n 's/^\([a-z0-9_]*\) *=.*/\1/p' "$root/conf/default.conf" | tr '\n' ' ')
is_setting() { contains_word "$setting_names" "$1"; }

# A relative path starts from the current directory or, if it is not there, from the recipe.
find_recipe_file() { # <path>
  if [ -e "$1" ] || [ ! -e "$root/$1" ]; then echo "$1"; else echo "$root/$1"; fi
}

# The value is stored as text, and never evaluated.
assign_setting() { # <source, for messages> <key=value>
  local pattern='^[[:space:]]*([A-Za-z_][A-Za-z0-9_-]*)[[:space:]]*=[[:space:]]*(.*[^[:space:]])?[[:space:]]*$'
  [[ $2 =~ $pattern ]] || exit_with_error 2 "$1: expected KEY=VALUE and found '$2'."
  local key=${BASH_REMATCH[1]//-/_} value=${BASH_REMATCH[2]}
  is_setting "$key" || key=$(tr '[:upper:]' '[:lower:]' <<<"$key")
  is_setting "$key" || exit_with_error 2 "$1: there is no setting '$key'. They are listed in conf/default.conf."
  case $value in \"*\" | \'*\') value=${value:1:${#value}-2} ;; esac
  printf -v "$key" %s "$value"
}

read_settings_file() { # <file>
  local line line_number=0
  [ -f "$1" ] || exit_with_error 2 "$1 does not exist. Check --config."
  while IFS= read -r line || [ -n "$line" ]; do
    line_number=$((line_number + 1))
    line=" ${line#$'\xef\xbb\xbf'}"
    line=${line%%[[:space:]]#*}
    [[ $line != *[![:space:]]* ]] || assign_setting "$1:$line_number" "${line# }"
  done <"$1"
}

# Assigns every setting, from conf/default.conf, then conf/<corpus>.conf, --config and --set.
# Also assigns $recipe_options, which passes this script's options on to another.
load_settings() { # <data-dir>, whose corpus record names the corpus
  local record value
  for record in "$1/.corpus" "$1/../.corpus"; do # the second is for data/tag-NAME
    [ -n "${corpus-}" ] || [ ! -f "$record" ] || { read -r corpus && IFS= read -r corpus_dir; } <"$record"
  done
  corpus=${corpus-} corpus_dir=${corpus_dir-}
  select_corpus_language

  recipe_options=("${jobs[@]}" --stage "$stage" --stop-stage "$stop_stage" --fold "$fold" --lexicon "$lexicon" --lm "$lm")
  for value in ${lm_texts[@]+"${lm_texts[@]}"}; do recipe_options+=(--lm-text "$value"); done
  read_settings_file "$root/conf/default.conf"
  [ ! -f "$root/conf/$corpus.conf" ] || read_settings_file "$root/conf/$corpus.conf"
  for value in ${config_files[@]+"${config_files[@]}"}; do
    read_settings_file "$(find_recipe_file "$value")"
    recipe_options+=(--config "$value")
  done
  for value in ${setting_overrides[@]+"${setting_overrides[@]}"}; do
    assign_setting --set "$value"
    recipe_options+=(--set "$value")
  done
  validate_settings
  select_features

  # $music is music_dir, or empty for no music. The default is an optional system package.
  music=$music_dir
  if [ "$music" = none ] || { [ "$music" = /usr/share/asterisk/moh ] && [ ! -d "$music" ]; }; then music=; fi
  [ -z "$music" ] || [ -e "$music" ] || exit_with_error 1 "$music does not exist. Set music_dir to a directory, or none."
}

# Assigns $feature_options, for the feature steps. With the corpus's own features, it also turns off
# the settings that need audio.
select_features() {
  local config=${feature_type}_config
  feature_options=(--feature-type "$feature_type")
  if [ "$feature_type" = corpus ]; then
    asr_pitch=false phonotactic=false clip_seconds='' partition_iters=0
  else
    feature_options+=(--config "$(find_recipe_file "${!config}")")
  fi
}

# Two corpora come with a lexicon and a language model, which are the defaults for them. The text
# of that model is then the default --lm-text, so that dev gets a model without its sentences.
# For common-voice, the default --lm-text is lm_text.txt, in the corpus directory or beside its table.
select_corpus_language() {
  local lang=$corpus_dir/lang arpa text
  if [ "$corpus" = common-voice ] && [ -z "$lm" ] && [ ${#lm_texts[@]} = 0 ]; then
    if [ -f "$corpus_dir" ]; then lang=$(dirname -- "$corpus_dir"); else lang=$corpus_dir; fi
    for text in "$lang"{,/en,/cv-corpus*/en}/lm_text.txt; do
      if [ -f "$text" ]; then lm_texts=("$text") && break; fi
    done
  fi
  case $corpus in speechocean) arpa=$lang/trigram.arpa ;; saa) arpa=$lang/word_loop.arpa ;; *) return ;; esac
  [ ${#lm_texts[@]} = 0 ] || return 0
  if [ -z "$lexicon$lm" ] && [ -f "$lang/lexicon.txt" ] && [ -f "$arpa" ]; then lexicon=$lang/lexicon.txt lm=$arpa; fi
  if [ "$lm" -ef "$arpa" ] && [ -f "$lang/lm_text.txt" ]; then lm_texts=("$lang/lm_text.txt"); fi
}

validate_settings() {
  local name
  for name in gt_variants phonotactic asr_encoder asr_decoder asr_pitch extra_pitch accent_dev accent_rescore; do
    [[ ${!name} =~ ^(true|false)$ ]] || exit_with_error 2 "$name takes true or false, not '${!name}'."
  done
  [[ $feature_type =~ ^(plp|mfcc|fbank|sdc|corpus)$ ]] ||
    exit_with_error 2 "feature_type takes plp, mfcc, fbank, sdc or corpus, not '$feature_type'."
  if [ "$feature_type" = corpus ]; then
    [ "$region_classifier" != phonotactic ] || exit_with_error 2 "region_classifier=phonotactic needs audio, and feature_type=corpus reads none."
    for name in encoder whisper asr_speeds; do
      [ -z "${!name}" ] || exit_with_error 2 "$name needs audio, and feature_type=corpus reads none. Unset one of them."
    done
  fi
  for name in $accent_variants; do
    contains_word "two_step no_gender mmie_own mmie_all" "$name" ||
      exit_with_error 2 "accent_variants takes two_step, no_gender, mmie_own and mmie_all, not '$name'."
  done
  for name in $adaptations; do
    contains_word "mmi_map pronunciations regional_lm clusters chosen" "$name" ||
      exit_with_error 2 "adaptations takes mmi_map, pronunciations, regional_lm, clusters and chosen, not '$name'."
  done
  [ "$accent_final" = accent_aware ] || { [[ $accent_final = aware_* ]] && contains_word "$accent_variants" "${accent_final#aware_}"; } ||
    exit_with_error 2 "accent_final takes accent_aware, or aware_ and one of accent_variants."
  [ "$asr_encoder" = false ] || [ -n "$encoder" ] || exit_with_error 2 "asr_encoder needs an encoder. See conf/encoder.conf."
  [[ $region_classifier =~ ^(auto|ubm|supervector|phonotactic|encoder|)$ ]] || [ -f "$region_classifier/model.json" ] ||
    exit_with_error 2 "region_classifier takes auto, ubm, supervector, phonotactic, encoder or an accent model's directory."
}

# Prints key=value lines, for the report and for the check of earlier stages' outputs.
list_settings() {
  local name
  for name in corpus corpus_dir fold lexicon lm $setting_names; do printf '%s=%s\n' "$name" "${!name}"; done
  printf 'lm_text=%s\n' "${lm_texts[*]-}"
}

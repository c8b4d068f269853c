# shellcheck shell=bash
# Selecting stages, and what a stage asks about earlier ones. Sourced by utils/parse_options.sh.
declare stage stop_stage fold supervector_order phonotactic phone_model encoder

is_stage_at_most() { # <number> <number>, each such as 4 or 9.2
  local first=$1 second=$2
  [[ $first = *.* ]] || first+=.0
  [[ $second = *.* ]] || second+=.0
  ((10#${first/./} <= 10#${second/./}))
}

# Succeeds unless --stop-stage ends the run before that stage.
reaches_stage() { is_stage_at_most "$1" "$stop_stage"; } # <number>

# Succeeds, and announces the stage, if it lies from --stage to --stop-stage.
stage() { # <number> <title>
  [ -z "${PYACCENT_STATE-}" ] || echo "$1" >>"$PYACCENT_STATE/stages" || exit
  is_stage_at_most "$stage" "$1" && reaches_stage "$1" || return 1
  if [ -f "${PYACCENT_NEW_TAG-}" ] && is_stage_at_most "$(<"$PYACCENT_NEW_TAG")" "$1"; then rm "$PYACCENT_NEW_TAG"; fi
  export PYACCENT_STAGE=$1 PYACCENT_START_TIME=${PYACCENT_START_TIME:-$(date +%s)}
  echo "== Stage $1${fold:+, fold $fold}: $2 ($(($(date +%s) - PYACCENT_START_TIME)) s in)" >&2
}

# Always fails, for use as: if stage 3 "Title" && { condition || skip_stage "reason"; }; then
skip_stage() { # <reason>
  echo "Skipped: $1." >&2
  return 1
}

# Later scripts find an earlier script's best system through a symbolic link.
set_link() { # <link> <target, relative to the link's directory>
  mkdir -p "${1%/*}"
  ln -sfn "$2" "$1"
}

resolve_link() { # <link> <the stage that makes it>
  local target
  target=$(readlink "$1") || exit_with_error 1 "$1, which stage $2 makes, is missing. Start from --stage $2."
  case $target in /*) echo "$target" ;; *) echo "${1%/*}/$target" ;; esac
}

# The argument of these five is the directory that holds all/.
has_accents() { [ "$(cat "$1/all/"{utt,spk}2lang 2>/dev/null | cut -d' ' -f2 | sort -u | wc -l)" -gt 1 ]; }
has_transcripts() { [ -s "$1/all/text" ] || [ -s "$1/all/partial_text" ]; }
has_held_out_sets() { # --fold, or a later step, makes its own sets if there is no spk2set
  [ -n "$fold" ] || [ ! -f "$1/all/spk2set" ] || { grep -q ' dev$' "$1/all/spk2set" && grep -q ' test$' "$1/all/spk2set"; }
}
has_genders() { [ -s "$1/all/spk2gender" ] || [ -s "$1/all/partial_spk2gender" ]; }
list_folds() { # 0 is the corpus's fixed split
  if [ "$fold" = all ]; then cut -d' ' -f2 "$1/all/spk2fold" | sort -nu; else echo "${fold:-0}"; fi
}

has_regions() { # <exp-dir>/asr
  [ -f "$1/regions/regions" ] || exit_with_error 1 "$1/regions, which stage 21 makes, is missing. Start from --stage 21."
  [ "$(wc -l <"$1/regions/regions")" -gt 1 ]
}

# Prints the embedding classifiers that the settings train.
list_embedding_systems() { # <the directory that holds all/>
  [ "$supervector_order" = 0 ] || echo supervector
  if [ "$phonotactic" = true ] && { [ -n "$phone_model" ] || has_transcripts "$1"; }; then echo phonotactic; fi
  [ -z "$encoder" ] || echo encoder
}

# shellcheck shell=bash
# What run.sh does to its work directory before stage 1: the corpus record, the locks, the run's state.
# In these functions, <work> is the work directory with a trailing slash, or empty.
declare root stop_stage lexicon lm lm_texts

# A work directory belongs to one corpus, which data/.corpus records. Later runs need not name it.
# Validates $corpus and $corpus_dir, or assigns them from that record.
select_corpus() { # <work>
  local recorded_corpus='' recorded_dir='' real_dir
  [ ! -f "${1}data/.corpus" ] || { read -r recorded_corpus && IFS= read -r recorded_dir; } <"${1}data/.corpus"
  if [ -z "$corpus$corpus_dir" ]; then corpus=$recorded_corpus corpus_dir=$recorded_dir; fi
  [ -n "$corpus" ] || [ -z "$corpus_dir" ] || exit_with_error 2 "--corpus-dir needs --corpus. See: $0 --help"
  case ${corpus:=demo} in
    demo) [ -z "$corpus_dir" ] || exit_with_error 2 "the demo corpus takes no --corpus-dir." ;;
    *[!a-z0-9_-]*) exit_with_error 2 "there is no corpus '$corpus'. See: $0 --help" ;;
    *) # local/prepare_corpus.sh checks the name against its importers
      [ "$corpus" != "$recorded_corpus" ] || corpus_dir=${corpus_dir:-$recorded_dir}
      [ -n "$corpus_dir" ] || exit_with_error 2 "--corpus $corpus needs --corpus-dir."
      [ -e "$corpus_dir" ] ||
        exit_with_error 1 "$corpus_dir does not exist. Give the corpus's path with: --corpus $corpus --corpus-dir DIR"
      ;;
  esac
  real_dir=${corpus_dir:+$(readlink -f -- "$corpus_dir")}
  # If the recorded path no longer exists, the corpus has moved, and stage 1 imports it again.
  if [ "$recorded_corpus" = "$corpus" ] && [ ! -e "$recorded_dir" ]; then recorded_dir=$real_dir; fi
  if [ -n "$recorded_corpus" ] && [ "$recorded_corpus $recorded_dir" != "$corpus $real_dir" ]; then
    exit_with_error 1 "${1:-this directory} holds the work on another corpus, $recorded_corpus${recorded_dir:+ at $recorded_dir}.
Use a separate work directory, such as: --work-dir ${1}work/$corpus"
  fi
}

record_corpus() { # <work>
  printf '%s\n' "$corpus" "${corpus_dir:+$(readlink -f -- "$corpus_dir")}" >"${1}data/.corpus.$$"
  mv "${1}data/.corpus.$$" "${1}data/.corpus"
}

# Sets $stage to 1 for a tag that has not yet reached its --stage, which then reuses unchanged steps.
begin_run() { # <work> <data-dir> <exp-dir>
  local requested_stage=$stage text
  "$root/utils/setup.sh"
  . "$root/path.sh"
  [ -z "$lexicon$lm" ] || pyaccent check-lang-inputs ${lexicon:+--lexicon "$lexicon"} ${lm:+--lm "$lm"}
  for text in ${lm_texts[@]+"${lm_texts[@]}"}; do pyaccent check-lang-inputs --lm-text "$text"; done
  if [ "$2" != "${1}data" ] && ! is_stage_at_most "$stage" 1 && { [ ! -d "$2" ] || [ -f "$2/.new" ]; }; then
    echo "The tag is new, so it starts from stage 1 and reuses what is unchanged." >&2
    mkdir -p "$2"
    echo "$stage" >"$2/.new" # the function stage removes it on reaching this stage
    export PYACCENT_NEW_TAG=$2/.new
    stage=1
  fi
  is_stage_at_most "$stage" 1 || [ -f "$2/all/utt2spk" ] ||
    exit_with_error 1 "$2/all, which stage 1 makes, is missing. Start from --stage 1."

  mkdir -p "$2" "$3"
  exec 9>>"$3/.lock" 8>>"$2/.lock"
  pyaccent hold-lock -- 9 "$3"
  pyaccent hold-lock -- 8 "$2"
  select_corpus "$1" # another run may have recorded its corpus before this one got the locks

  export PYACCENT_FINISHED=${1}exp/.finished PYACCENT_STATE=$3/.state
  [[ $PYACCENT_STATE = /* ]] || PYACCENT_STATE=$PWD/$PYACCENT_STATE # a stage may change directory
  unset PYACCENT_STAGE PYACCENT_START_TIME
  pyaccent begin-run --first-stage "$stage" --last-stage "$stop_stage" --requested-stage "$requested_stage" \
    --settings "$(list_settings)" -- "$root" "${1:-.}" "$PYACCENT_STATE"
  export PYACCENT_RECIPE=$$
  [ "$(uname)" != Linux ] || start_step_server
}

# Steps fork from this server, and so need not import their modules. It exits when this shell does.
start_step_server() {
  PYACCENT_SERVER_CLIENT=$(python -P -c 'import pyaccent.cli.step_client as client; print(client.__file__)')
  PYACCENT_SERVER_SOCKET=$(mktemp -d)/socket
  export PYACCENT_SERVER_CLIENT PYACCENT_SERVER_SOCKET
  python -P -m pyaccent.cli.step_server "$PYACCENT_SERVER_SOCKET" >/dev/null 2>&1 &
  step_server_pid=$!
  disown # so that `wait` in a stage does not wait for it
  trap stop_step_server EXIT
}

# Waits for it to exit, so that the locks are free and `time ./run.sh` includes the steps.
stop_step_server() {
  kill "$step_server_pid" 2>/dev/null || return 0
  while kill -0 "$step_server_pid" 2>/dev/null; do sleep 0.02; done
}

# shellcheck shell=bash
# Source this from a recipe script, with $root set. It consumes the options in "$@" and leaves the
# positional arguments. It also defines the functions of utils/{settings,stages,background}.sh.
#
# An option is one of these, as `--name value` or `--name=value`:
# - an option of every script, whose default is below;
# - an option that the script's header lists. It sets the variable of that name, if a line of the
#   script assigns it a default. Otherwise it is appended to $step_options, for a step;
# - a setting of conf/default.conf, which load_settings then overrides.
# shellcheck disable=SC2034  # the sourcing script uses the variables
declare root

. "$root/cmd.sh"
. "$root/utils/settings.sh"
. "$root/utils/stages.sh"
. "$root/utils/background.sh"

stage=1 stop_stage=99 fold='' nj=0 cmd=$train_cmd lexicon='' lm=''
lm_texts=() config_files=() setting_overrides=() step_options=()

while [[ ${1-} = -* ]]; do
  case $1 in
    -h | --help) print_usage && exit 0 ;;
    --force) export PYACCENT_FORCE=true && shift && continue ;;
    --force=*) exit_with_error 2 "--force takes no value." ;;
    --*=*) option=${1%%=*} value=${1#*=} && shift ;;
    *) [ $# -ge 2 ] || exit_with_error 2 "$1 needs a value. See: $0 --help"
      option=$1 value=$2 && shift 2 ;;
  esac
  name=${option#--} && name=${name//-/_}
  [[ $name =~ ^[a-z][a-z0-9_]*$ ]] || exit_with_error 2 "there is no option $option. See: $0 --help"
  case $name in
    config) config_files+=("$value") step_options+=(--config "$value") ;;
    set) setting_overrides+=("$value") ;;
    lm_text) lm_texts+=("$value") ;;
    stage | stop_stage | fold | nj | cmd | lexicon | lm) printf -v "$name" %s "$value" ;;
    *)
      if ! grep -q "^#   --${name//_/-} " "$0"; then
        is_setting "$name" || exit_with_error 2 "there is no option $option. See: $0 --help"
        setting_overrides+=("$name=$value")
      elif grep -q "^$name=" "$0"; then
        printf -v "$name" %s "$value"
      else
        step_options+=("$option=$value")
      fi
      ;;
  esac
done

for name in stage stop_stage; do
  [[ ${!name} =~ ^[0-9]{1,6}(\.[0-9])?$ ]] ||
    exit_with_error 2 "--${name//_/-} takes a whole number, or one such as 9.2, not '${!name}'."
done
[[ $nj =~ ^[0-9]{1,6}$ ]] || exit_with_error 2 "--nj takes a whole number, not '$nj'."
[[ $fold =~ ^([1-9][0-9]*|all)?$ ]] || exit_with_error 2 "--fold takes a number from 1, or all."
for value in ${lexicon:+"$lexicon"} ${lm:+"$lm"} ${lm_texts[@]+"${lm_texts[@]}"}; do
  [ -e "$value" ] || exit_with_error 1 "$value does not exist. Check the path."
done

jobs=(--nj "$nj" --cmd "$cmd")
step_options=("${jobs[@]}" ${step_options[@]+"${step_options[@]}"})

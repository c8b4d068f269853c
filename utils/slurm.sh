#!/usr/bin/env bash
# Runs a command as a Slurm job, or an array of them, and waits. It is called as Kaldi's run.pl is.
# Usage: slurm.sh [--option value]... [JOB=1:n] <log> <command>...
#   --mem 2G           memory for each job
#   --num-threads N    cores for each job (1)
#   --max-jobs-run N   the maximum number of jobs that run at once
#   --gpu N            GPUs for each job (0)
# Any other option, such as --partition short or --time=2:00:00, goes to sbatch.
# JOB, in the log and the command, becomes each job's number. An interrupt cancels the jobs.
set -euo pipefail

exit_with_error() { # <status> <message>
  echo "slurm.sh: $2" >&2
  exit "$1"
}

range='^([A-Za-z_][A-Za-z0-9_]*)=([0-9]{1,9})(:([0-9]{1,9}))?$'
job_variable='' first=1 last=1 threads=1 max_running='' options=()
while [ $# -gt 0 ]; do
  if [[ $1 =~ $range ]]; then
    job_variable=${BASH_REMATCH[1]} first=$((10#${BASH_REMATCH[2]})) last=$((10#${BASH_REMATCH[4]:-$first}))
    shift
    continue
  fi
  [[ $1 = -* ]] || break
  name=$1 value=
  shift
  if [[ $name = --*=* ]]; then
    value=${name#*=} name=${name%%=*}
  elif [[ $# -gt 0 && $1 != -* && ! $1 =~ $range ]]; then
    value=$1
    shift
  fi
  case $name in
    --num-threads | --max-jobs-run)
      [[ $value =~ ^[1-9][0-9]*$ ]] || exit_with_error 2 "$name takes a number from 1, not '$value'."
      if [ "$name" = --num-threads ]; then threads=$value; else max_running=$value; fi
      ;;
    --mem) [ "$value" = 0 ] || options+=("--mem=$value") ;; # to sbatch, 0 means all of a node's memory
    --gpu) [ "$value" = 0 ] || options+=("--gres=gpu:$value") ;;
    --*) options+=("$name${value:+=$value}") ;;
    *) options+=("$name" ${value:+"$value"}) ;;
  esac
done
if [ $# -lt 2 ]; then
  sed -n '2,/^[^#]/s/^# //p' "$0" >&2
  exit 2
fi
log=$1
shift
[ "$first" -le "$last" ] || exit_with_error 2 "$job_variable=$first:$last has no jobs."
[[ $first = "$last" || $log = *"$job_variable"* ]] || exit_with_error 2 "each job needs its own log. Put $job_variable in '$log'."
[[ $log != *\\* ]] || exit_with_error 2 "Slurm cannot write a log with a backslash in its path, as '$log' has."
command -v sbatch >/dev/null || exit_with_error 1 "sbatch is not on PATH. Run this where Slurm's commands are."

# As with Kaldi's launchers, bash reads the command, and a word with blanks in it stays one word.
command=
for word in "$@"; do
  case $word in
    *[[:space:]]*\"* | *\"*[[:space:]]*) command+="'$word' " ;;
    *[[:space:]]* | '') command+="\"$word\" " ;;
    *) command+="$word " ;;
  esac
done

substitute_job_number() { # <text> <job number>
  if [ -n "$job_variable" ]; then printf %s "${1//$job_variable/$2}"; else printf %s "$1"; fi
}

# shellcheck disable=SC2317  # the job's script calls it
run_job() {
  local status id=${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID
  export OMP_NUM_THREADS=$threads OPENBLAS_NUM_THREADS=$threads PYACCENT_JOB_THREADS=$threads
  command=$(substitute_job_number "$command" "$SLURM_ARRAY_TASK_ID")
  printf '# %s\n# Started on %s at %s\n' "$command" "$HOSTNAME" "$(date)"
  bash -c "$command"
  status=$?
  echo "# Ended (code $status) in job $id after $SECONDS s"
  return "$status"
}

write_script() {
  echo '#!/usr/bin/env bash'
  declare -f substitute_job_number run_job
  printf 'job_variable=%q command=%q threads=%q\nrun_job\n' "$job_variable" "$command" "$threads"
}

has_ended() { # <job number> <exit status pattern>
  grep -qsa "# Ended (code $2) in job ${id}_$1 " "${logs[$1]}"
}

# Succeeds too if squeue fails, since an unreachable controller may still have the jobs.
has_queued_jobs() {
  local ids
  ! ids=$(squeue ${cluster_option:+"$cluster_option"} --all --noheader --user "$(id -u)" --format %F) ||
    grep -qx "$id" <<<"$ids"
}

# These environment defaults would hide the job from squeue, or exempt it from scancel.
unset "${!SQUEUE_@}" "${!SCANCEL_@}"

logs=()
for ((job = first; job <= last; job++)); do
  logs[job]=$(substitute_job_number "$log" "$job")
  mkdir -p -- "$(dirname -- "${logs[job]}")"
done
rm -f -- "${logs[@]}"

# Traps only record the signal, and sbatch ignores them, so that the id to cancel is never lost.
signal_status=
trap 'signal_status=129' HUP
trap 'signal_status=130' INT
trap 'signal_status=143' TERM
id=$(
  trap '' HUP INT TERM
  write_script | sbatch --parsable --job-name "$(basename -- "$log" .log)" --no-requeue \
    --array "$first-$last${max_running:+%$max_running}" --nodes 1 --ntasks 1 --cpus-per-task "$threads" \
    --output "$(substitute_job_number "${log//%/%%}" %a)" --open-mode append ${options[@]+"${options[@]}"}
) || exit_with_error "${signal_status:-1}" "sbatch took no job. Check the options, and that Slurm is up."
# sbatch prints ID;CLUSTER for a job that --clusters or SLURM_CLUSTERS sent to a named cluster.
cluster_option=''
[[ $id != *\;* ]] || cluster_option=--clusters=${id#*;}
id=${id%%;*}

# Poll the logs for the end line. Poll squeue every 5 s too, for jobs that were killed before it.
job=$first poll_count=0
until [ -n "$signal_status" ]; do
  while [ "$job" -le "$last" ] && has_ended "$job" '[0-9]*'; do job=$((job + 1)); done
  [ "$job" -le "$last" ] || break
  [ $((++poll_count % 25)) != 0 ] || has_queued_jobs || break
  sleep 0.2 2>/dev/null || true
done

if [ -n "$signal_status" ]; then
  trap '' HUP INT TERM PIPE
  scancel ${cluster_option:+"$cluster_option"} "$id" ||
    exit_with_error "$signal_status" "job $id is not cancelled. Run: scancel ${cluster_option:+$cluster_option }$id"
  for ((poll_count = 0; poll_count < 80; poll_count++)); do
    has_queued_jobs || break
    sleep 0.5
  done
  exit_with_error "$signal_status" "cancelled job $id."
fi

failed=()
for ((job = first; job <= last; job++)); do
  has_ended "$job" 0 || failed+=("${logs[job]}")
done
[ ${#failed[@]} = 0 ] || exit_with_error 1 "${#failed[@]} of ${#logs[@]} jobs failed. Read ${failed[0]}."

# shellcheck shell=bash
# Background jobs, which use the cores that a step leaves idle. Sourced by utils/parse_options.sh.
# A job's messages wait in a named pipe until the script waits for it, so that they stay together.
declare nj

max_background_jobs=2
background_pids=() started_job_count=0 finished_job_count=0

# Call wait_for_background before anything reads the command's output. A script that succeeds waits
# as it exits, by a trap; run.sh has its own trap, and so starts no background job.
# If --nj, PYACCENT_CORES or Slurm limits the number of cores, the command runs in the foreground.
run_in_background() { # <command> [argument]...
  if [ "$nj" != 0 ] || [ -n "${PYACCENT_CORES-}${SLURM_CPUS_ON_NODE-}" ]; then
    "$@"
    return
  fi
  wait_for_background $((max_background_jobs - 1))
  trap '[ $? != 0 ] || wait_for_background' EXIT
  local pipe_dir
  pipe_dir=$(mktemp -d)
  mkfifo "$pipe_dir/messages"
  # A step stops when the process PYACCENT_RECIPE exits, so no job outlives a run that has failed.
  PYACCENT_RECIPE=${PYACCENT_RECIPE:-$$} "$@" >"$pipe_dir/messages" 2>&1 &
  background_pids[started_job_count]=$!
  # Until this file is removed, the stage does not count as complete.
  [ -z "${PYACCENT_STATE-}" ] || echo "${PYACCENT_STAGE-}" >"$PYACCENT_STATE/$!.job"
  eval "exec $(get_job_descriptor "$started_job_count")<\"\$pipe_dir/messages\""
  rm -r "$pipe_dir"
  started_job_count=$((started_job_count + 1))
}

# Prints the messages of the oldest jobs as they finish, and exits with the status of one that fails.
wait_for_background() { # [<number of jobs to leave running>]
  local descriptor pid
  while ((started_job_count - finished_job_count > ${1:-0})); do
    descriptor=$(get_job_descriptor "$finished_job_count") pid=${background_pids[finished_job_count]}
    cat <&"$descriptor" >&2
    eval "exec $descriptor<&-"
    wait "$pid" || exit $? # in a trap, a bare exit would have the status from before it
    [ -z "${PYACCENT_STATE-}" ] || rm "$PYACCENT_STATE/$pid.job"
    finished_job_count=$((finished_job_count + 1))
  done
}

# The recipe uses descriptor 3 for loops, and 8 and 9 for its locks.
get_job_descriptor() { echo $((4 + $1 % max_background_jobs)); } # <job index>

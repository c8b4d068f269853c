"""The worker side of a launcher: one job, which processes its shards and writes their results.

RESULTS/                 N.result or N.error, pickled, for the shard with index N
RESULTS/ATTEMPT/         one directory for each attempt, deleted when that attempt ends
    function             the pickled function
    1, 2, ...            each job's pickled {shard index: shard}
    job.sh               the script that the launcher runs, with the job's number
"""

from __future__ import annotations

import os
import pickle
import shlex
import sys
from pathlib import Path

from pyaccent.errors import PyaccentError
from pyaccent.log import log_to_terminal
from pyaccent.runtime.threads import map_threads

FUNCTION_FILE = "function"
SCRIPT_FILE = "job.sh"
RESULT_SUFFIX = ".result"
ERROR_SUFFIX = ".error"

_THREAD_LIMIT_VARIABLES = (
    "PYACCENT_CORES",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
)
_OFFLINE_VARIABLES = ("HF_HUB_OFFLINE", "ORT_DISABLE_TELEMETRY")
# Launchers may forward nothing but PATH. OpenBLAS's settings decide how its sums are rounded.
_FORWARDED_VARIABLES = (
    *("PYTHONPATH", "XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE"),
    *("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"),
)


def make_job_script(attempt_directory: Path, thread_count: int | None) -> str:
    """Return the text of job.sh. `thread_count` is None if --cmd does not give one."""
    variables = dict.fromkeys([*_THREAD_LIMIT_VARIABLES, *_OFFLINE_VARIABLES], "1")
    variables |= {name: os.environ[name] for name in _FORWARDED_VARIABLES if name in os.environ}
    if thread_count:
        variables["PYACCENT_JOB_THREADS"] = str(thread_count)
    assignments = [f"{name}={value}" for name, value in variables.items()]
    program = f"from {__name__} import main; main()"
    command = [sys.executable, "-P", "-c", program, str(attempt_directory.absolute())]
    return (
        f"cd {shlex.quote(os.getcwd())} || exit\n"
        f"export {shlex.join(assignments)}\n"
        f'exec {shlex.join(command)} "$1"\n'
    )


def main() -> None:
    """Run one job. The command-line arguments are the attempt's directory and the job's number."""
    log_to_terminal()
    try:
        _run_job(Path(sys.argv[1]), sys.argv[2])
    except (OSError, MemoryError) as error:
        sys.exit(f"error: {str(error) or 'out of memory'}")


def _run_job(attempt_directory: Path, job_number: str) -> None:
    """Process the job's shards in order. A PyaccentError is saved like a result, and ends it."""
    function = pickle.loads((attempt_directory / FUNCTION_FILE).read_bytes())
    shards_by_index = pickle.loads((attempt_directory / job_number).read_bytes())
    # Set by job.sh, or else by a launcher that allocates cores.
    thread_count = int(os.environ.get("PYACCENT_JOB_THREADS", 1))
    results = map_threads(function, shards_by_index.values(), thread_count)
    for index in shards_by_index:
        try:
            result = next(results)
        except PyaccentError as error:
            _write_result(error, attempt_directory, f"{index}{ERROR_SUFFIX}")
            return
        _write_result(result, attempt_directory, f"{index}{RESULT_SUFFIX}")


def _write_result(value: object, attempt_directory: Path, name: str) -> None:
    """Pickle `value` atomically into the parent of `attempt_directory`.

    The temporary file is in `attempt_directory`, so this fails once the attempt has ended.
    """
    with open(attempt_directory / name, "wb") as stream:
        pickle.dump(value, stream, pickle.HIGHEST_PROTOCOL)
        stream.flush()
        os.fsync(stream.fileno())
    (attempt_directory / name).replace(attempt_directory.parent / name)

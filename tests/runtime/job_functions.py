"""Functions for the launcher tests' jobs, in a module that the jobs can import."""

import os
import signal
import sys
import threading
import time
from functools import partial
from pathlib import Path

from pyaccent.errors import UsageError
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step
from pyaccent.runtime.threads import count_usable_cores

AFTER_JOBS_CALLBACKS = []  # `write_word` calls these after its jobs, before it returns


class KillOnPickle:
    def __reduce__(self):
        os.kill(os.getpid(), signal.SIGKILL)


def compute_square(number):
    """Return `number` squared. The first attempt at 3 is killed after 1 MiB of its result."""
    with open("attempts", "a") as attempt_log:
        attempt_log.write(str(number))
    if number == 3 and Path("attempts").read_text().count("3") == 1:
        return [bytes(1 << 20), KillOnPickle()]
    return number**2


def reject_from_two(number):
    if number >= 2:
        raise UsageError(f"{number} is too large.")
    return number


def count_threads(_):
    """Return the numbers of threads after a BLAS call, of usable cores and of Numba's threads."""
    import numba
    import numpy as np

    np.ones((500, 500)) @ np.ones((500, 500))
    thread_count = len(os.listdir("/proc/self/task"))
    return thread_count, count_usable_cores(), numba.config.NUMBA_NUM_THREADS


def get_thread_id(_):
    time.sleep(0.1)  # so that the pool starts all of its threads
    return threading.get_ident()


def _write_word_in_job(out_dir, word, _):
    """Write `word`. For `old`, first record the process id and wait for the file `go`."""
    if word == "old":
        Path("orphan_pid").write_text(str(os.getpid()))
        deadline = time.monotonic() + 120
        while not Path("go").exists() and time.monotonic() < deadline:
            time.sleep(0.02)
    (out_dir / "word").write_text(word)


@step
def write_word(word, out_dir, jobs):
    list(jobs.map(partial(_write_word_in_job, out_dir, word), [0], "Writing"))
    while AFTER_JOBS_CALLBACKS:
        AFTER_JOBS_CALLBACKS.pop()()


if __name__ == "__main__":
    from tests.runtime import job_functions

    job_functions.write_word("old", Path("out"), Jobs(1, sys.argv[1]))

"""Records the wall time and peak memory of every pyaccent command that a recipe runs.

With this directory on PYTHONPATH, each command appends `name seconds peak_gibibytes` to the file
$PYACCENT_METER. It imports nothing from pyaccent, so it adds no start-up time.
"""

import atexit
import os
import resource
import sys
import time

_start_times = [time.perf_counter()]


def _append_measurement() -> None:
    if os.path.basename(sys.argv[0]) == "pyaccent":
        peak_gibibytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
        with open(os.environ["PYACCENT_METER"], "a") as stream:
            print(sys.argv[1], time.perf_counter() - _start_times[-1], peak_gibibytes, file=stream)


atexit.register(_append_measurement)
os.register_at_fork(after_in_child=lambda: _start_times.append(time.perf_counter()))

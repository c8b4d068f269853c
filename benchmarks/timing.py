"""Runs a shell command on given CPU cores, and measures its wall time and peak memory."""

from __future__ import annotations

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from pyaccent.errors import PyaccentError

# Runs its arguments, and prints their wall and CPU seconds and their peak resident memory in KiB.
_MEASUREMENT_SCRIPT = """
import resource, subprocess, sys, time
start_time = time.perf_counter()
exit_status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(time.perf_counter() - start_time, usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(bool(exit_status))
"""
# These would restrict OpenBLAS to an older processor's kernel, for Kaldi and pyaccent alike.
_REMOVED_VARIABLES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
_THREAD_COUNT_VARIABLES = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS")
_MAX_ERROR_CHARACTERS = 2000


@dataclass(frozen=True)
class CommandMeasurement:
    seconds: float  # wall time
    peak_gibibytes: float  # resident memory of the command's largest process
    output: str  # stdout and stderr
    cpu_seconds: float


def get_available_cores() -> list[int]:
    """Return the sorted ids of the CPU cores in this process's affinity mask."""
    return sorted(os.sched_getaffinity(0))


def build_benchmark_environment() -> dict[str, str]:
    """Return this process's environment with BLAS and OpenMP limited to one thread."""
    inherited = {key: value for key, value in os.environ.items() if key not in _REMOVED_VARIABLES}
    return inherited | dict.fromkeys(_THREAD_COUNT_VARIABLES, "1")


def measure_command(command: str, cores: list[int] | None = None) -> CommandMeasurement:
    """Run the bash script `command` pinned to `cores` (default: the first available core)."""
    core_list = ",".join(map(str, cores or get_available_cores()[:1]))
    # A child inherits its parent's peak memory, so a small intermediate process measures it.
    wrapper = ["taskset", "-c", core_list, sys.executable, "-S", "-c", _MEASUREMENT_SCRIPT]
    process = subprocess.run(
        [*wrapper, "bash", "-eo", "pipefail", "-c", command],
        capture_output=True,
        errors="replace",
        env=build_benchmark_environment(),
    )
    if process.returncode:
        output_tail = process.stderr[-_MAX_ERROR_CHARACTERS:]
        raise PyaccentError(f"command failed in {Path.cwd()}: {command}\n{output_tail}")
    seconds, cpu_seconds, peak_kibibytes = map(float, process.stdout.split())
    return CommandMeasurement(seconds, peak_kibibytes / 2**20, process.stderr, cpu_seconds)


def run_untimed(command: str) -> None:
    """Run the bash script `command` on all available cores, and discard its measurement."""
    measure_command(command, get_available_cores())

"""Measures each recogniser step's CPU time, serial time, disk use and memory per hour of speech."""

from __future__ import annotations

import filecmp
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, suppress
from pathlib import Path
from typing import Annotated, NamedTuple

from benchmarks.speech import FRAMES_PER_HOUR, sum_frame_counts
from benchmarks.timing import build_benchmark_environment
from pyaccent.cli.parser import parse_arguments
from pyaccent.data.validation import read_data_dir
from pyaccent.report.tables import ReportTable

_POLL_INTERVAL_SECONDS = 0.1
_MODEL_OPTIONS = "--states 1000 --gaussians 32000"  # up to 32 Gaussians per state, as in the paper
_DECODE_OPTIONS = "--beam 11 --max-active 2000 --lattice-beam 6 --acoustic-scale 0.05"

# Step name (also its output directory), input set, and command without the output directory.
_STEPS = (
    ("features", "train", "make-asr-feats {data}"),
    ("sat", "train", f"train-triphones --sat=true {_MODEL_OPTIONS} features {{lang}} {{model}}"),
    ("alignment", "train", "align-data features {lang} sat"),
    ("denlats", "train", "make-denlats features {lang} sat"),
    ("mmie", "train", "train-mmi --iters 1 features {lang} sat denlats"),
    ("decoding", "dev", f"decode-data --mllr=true {_DECODE_OPTIONS} graph {{data}} sat"),
)


class StepResourceUsage(NamedTuple):
    cpu_seconds: float  # of the step's main process, excluding launched jobs
    peak_memory_bytes: int
    peak_disk_bytes: int


def run_cluster_benchmark(
    work_dir: Annotated[Path, "work directory of ./run.sh on a transcribed corpus, to stage 14"],
    launcher: Annotated[str, "absolute path of a job launcher, such as Kaldi's run.pl"],
) -> None:
    """Run each step on one thread and through the launcher, and check that the outputs match."""
    data_root = work_dir.absolute() / "data/asr"
    initial_model = work_dir.absolute() / "exp/asr/pitch"
    rows = []
    with tempfile.TemporaryDirectory() as temporary_directory, chdir(temporary_directory):
        for name, set_name, template in _STEPS:
            data_directory = data_root / "plp_pitch" / set_name
            hours = sum_frame_counts(read_data_dir(data_directory)) / FRAMES_PER_HOUR
            if "graph" in template:
                _measure_step(["make-graph", str(data_root / "lang_dev"), "sat"], "graph")
            paths = {"data": data_directory, "lang": data_root / "lang", "model": initial_model}
            command = [argument.format(**paths) for argument in template.split()]
            launcher_output = f"{name}_launched"
            local = _measure_step([*command, "--nj=1"], name)
            launched = _measure_step([*command, "--nj=2", f"--cmd={launcher}"], launcher_output)
            _check_outputs_match(name, launcher_output)
            totals = (
                local.cpu_seconds,
                launched.cpu_seconds,
                _sum_file_sizes(name) / 1e6,
                launched.peak_disk_bytes / 1e6,
            )
            hourly_cells = [f"{total / hours:.1f}" for total in totals]
            peak_gibibytes = local.peak_memory_bytes / 2**30
            rows.append([name, f"{hours:.2f}", *hourly_cells, f"{peak_gibibytes:.2f}"])
            print(*rows[-1], file=sys.stderr)
    header = ["step", "hours", "CPU s/h", "serial s/h", "kept MB/h", "peak MB/h", "GiB"]
    print(ReportTable(header, rows).as_text())


def _check_outputs_match(local_output: str, launcher_output: str) -> None:
    """Exit if the directories differ. Script files are skipped, since they contain their paths."""
    paths = Path(local_output).glob("[!.]*")
    file_names = [path.name for path in paths if path.is_file() and path.suffix != ".scp"]
    _, different, missing = filecmp.cmpfiles(local_output, launcher_output, file_names, False)
    if different or missing:
        sys.exit(
            f"{local_output}: under the launcher, {different} differ and {missing} are missing."
        )


def _measure_step(command: list[str], output_directory: str) -> StepResourceUsage:
    arguments = ["pyaccent", *command, output_directory]
    process = subprocess.Popen(arguments, env=build_benchmark_environment())
    peak_disk_bytes = 0
    while not os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
        peak_disk_bytes = max(peak_disk_bytes, _sum_file_sizes(output_directory))
        time.sleep(_POLL_INTERVAL_SECONDS)
    # Until the process is reaped, /proc reports its utime and stime apart from its children's.
    stat_fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    user_ticks, system_ticks = map(int, stat_fields[11:13])
    _, wait_status, usage = os.wait4(process.pid, 0)
    if wait_status:
        sys.exit(f"{command[0]} failed with exit code {os.waitstatus_to_exitcode(wait_status)}.")
    cpu_seconds = (user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK")
    return StepResourceUsage(cpu_seconds, 1024 * usage.ru_maxrss, peak_disk_bytes)


def _sum_file_sizes(directory: str) -> int:
    total_bytes = 0
    for parent, _, file_names in os.walk(directory):
        for file_name in file_names:
            with suppress(FileNotFoundError):  # the running step deletes its temporary files
                total_bytes += os.lstat(os.path.join(parent, file_name)).st_size
    return total_bytes


if __name__ == "__main__":
    run_cluster_benchmark(
        **parse_arguments(run_cluster_benchmark, "benchmarks/run.sh cluster", sys.argv[1:])
    )

"""`slurm.sh --clusters` with mock Slurm commands, and `--num-threads` under Kaldi's launchers."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest

from pyaccent.runtime.jobs import Jobs
from tests.runtime import job_functions
from tests.runtime.one_node import wait_until
from tests.support import ROOT, write_files

# As their manual pages say: sbatch --parsable prints ID;CLUSTER, and squeue and scancel address
# the local cluster unless they are given --clusters. Job 7 is queued on the cluster `other`.
MOCKS = {
    "sbatch": 'cat >job_script; touch queued; echo "7;other"',
    "squeue": """
        if [[ " $* " = *" --clusters=other "* ]]; then
          echo "CLUSTER: other"
          if [ -f queued ] && [ -z "${SQUEUE_PARTITION:-}" ]; then echo 7; fi
        fi
        touch polled""",
    "scancel": '[ "$*" != "--clusters=other 7" ] || rm queued',
}

# Like Kaldi's launchers, it accepts resource options and passes only PATH to the job.
KALDI_LAUNCHER = """
while [[ $1 != JOB=* ]]; do shift; done
exec bash {launcher} "$@"
"""


@pytest.fixture
def slurm_process(monkeypatch):
    for name, script in MOCKS.items():
        write_files("bin", **{name: f"#!/usr/bin/env bash\n{script}\n"})
        Path("bin", name).chmod(0o755)
    write_files("bin", sleep="#!/bin/sh\n")  # no delay between polls
    Path("bin/sleep").chmod(0o755)
    monkeypatch.setenv("PATH", f"{Path('bin').absolute()}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("SQUEUE_PARTITION", "another")
    command = [ROOT / "utils/slurm.sh", "--clusters", "other", "job.log", "echo", "done"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        yield process
        process.kill()


def test_a_job_queued_on_another_cluster_is_waited_for(slurm_process):
    for _ in range(2):
        wait_until(lambda: Path("polled").exists() or slurm_process.poll() is not None)
        assert slurm_process.poll() is None, slurm_process.stderr.read()
        Path("polled").unlink()
    environment = os.environ | {"SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": "1"}
    with open("job.log", "w") as log:
        subprocess.run(["bash", "job_script"], env=environment, stdout=log, check=True)
    assert slurm_process.wait(timeout=60) == 0
    assert "\ndone\n" in Path("job.log").read_text()


def test_a_job_on_another_cluster_is_cancelled(slurm_process):
    wait_until(Path("queued").exists)
    slurm_process.terminate()
    slurm_process.wait(timeout=60)
    assert not Path("queued").exists()


@pytest.mark.parametrize("options", ["--num-threads 4 --mem 1G --num-threads 2", "-pe smp 2"])
def test_a_job_uses_the_threads_that_a_kaldi_launcher_reserves(options, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    launcher = shlex.quote(str(Path(__file__).with_name("launcher.sh")))
    Path("queue.sh").write_text(KALDI_LAUNCHER.format(launcher=launcher))
    jobs = Jobs(1, f"bash queue.sh {options}", write_files("log"))
    assert len(set(jobs.map(job_functions.get_thread_id, range(6), ""))) == 2

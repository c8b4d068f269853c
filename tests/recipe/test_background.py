"""The background jobs of utils/background.sh."""

import os
import subprocess
from pathlib import Path

import pytest

from pyaccent.runtime.run_state import RunState
from tests.support import ROOT

# The job ends only after the script's next command has run.
WAITING_JOB = "run_in_background timeout 2 sh -c 'echo a; until [ -e go ]; do :; done; echo b'"


def run_shell(commands, nj=0, **variables):
    script = f'set -euo pipefail; nj={nj}; . "$0"/utils/background.sh\n{commands}'
    limits = {"PYACCENT_CORES": "", "SLURM_CPUS_ON_NODE": ""}
    environment = os.environ | limits | variables
    return subprocess.run(
        ["bash", "-c", script, ROOT], env=environment, capture_output=True, text=True
    )


def test_a_job_overlaps_later_commands_and_its_messages_stay_together():
    result = run_shell(f"{WAITING_JOB}; echo next >&2; touch go; wait_for_background")
    assert (result.returncode, result.stderr) == (0, "next\na\nb\n")


@pytest.mark.parametrize("limit", [{"nj": 2}, {"PYACCENT_CORES": "2"}])
def test_with_a_limit_on_cores_a_job_runs_in_the_foreground(limit):
    result = run_shell("run_in_background sh -c 'sleep 0.2; echo job'; echo next", **limit)
    assert result.stdout == "job\nnext\n"


def test_a_third_job_waits_for_the_first():
    result = run_shell("for n in 1 2 3 4; do run_in_background echo $n; done; echo end >&2")
    assert result.stderr == "1\n2\nend\n3\n4\n"


@pytest.mark.parametrize(
    ("job", "ending", "status"), [("exit 3", "exit 0", 3), ("true", "exit 5", 5)]
)
def test_a_script_exits_with_its_own_failure_or_else_that_of_a_job(job, ending, status):
    assert run_shell(f"run_in_background sh -c '{job}'; {ending}").returncode == status


def test_a_failed_job_stops_the_script_and_leaves_its_stage_incomplete():
    state = RunState(Path("state"), "run", ".", 1, 1, 99, [], {})
    state.write()
    Path("state/stages").write_text("4\n5\n6\n7\n")
    result = run_shell(
        """export PYACCENT_STAGE=4; run_in_background true
        export PYACCENT_STAGE=5; run_in_background sh -c 'echo broken; exit 3'
        wait_for_background; echo unreachable""",
        PYACCENT_STATE="state",
    )
    assert (result.returncode, result.stdout, result.stderr) == (3, "", "broken\n")
    assert state.list_completed_stages() == [4, 6]

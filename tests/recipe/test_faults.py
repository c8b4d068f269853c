"""run.sh after a signal, a write failure, a concurrent run, or a start at a later stage."""

import os
import re
import resource
import shutil
import signal
from pathlib import Path

import pytest

from pyaccent.io.atomic import try_lock_file
from tests.recipe.fault_injection import (
    SMALL_RUN_SETTINGS,
    run_to_completion,
    start_process_group,
    wait_for_group_exit,
    write_spoken_corpus,
)
from tests.support import ROOT, hash_output_files, write_files


@pytest.fixture
def recipe_command(corpus):
    settings = [f"--set={setting}" for setting in SMALL_RUN_SETTINGS]
    return [ROOT / "run.sh", "--corpus=folders", f"--corpus-dir={corpus}", *settings]


def run_to_failure(command, **options):
    """Assert that `command` exits with status 1 and no traceback, and return its stderr."""
    process = start_process_group(command, **options)
    _, stderr = process.communicate()
    assert process.returncode == 1, stderr
    assert "Traceback" not in stderr
    return stderr


def start_and_wait_for_log(command, log_text):
    """Start `command`, and return its process once a line of its stderr contains `log_text`."""
    process = start_process_group(command)
    assert any(log_text in line for line in process.stderr)
    return process


def test_a_run_resumes_to_identical_files_after_each_kind_of_fault(recipe_command):
    command = [*recipe_command, "--stop-stage=6"]
    run_to_completion(command)
    expected = hash_output_files(Path())
    for name in ("data", "exp"):
        shutil.rmtree(name)

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert "File too large" in run_to_failure(command, preexec_fn=limit_file_size)
    for send_signal, signal_number, log_text in (
        (os.killpg, signal.SIGINT, "Stage 3"),
        (os.kill, signal.SIGKILL, "Stage 5"),
        (os.killpg, signal.SIGKILL, "MMI 1"),
    ):
        process = start_and_wait_for_log(command, log_text)
        send_signal(process.pid, signal_number)
        assert "Traceback" not in process.communicate()[1]
        assert process.returncode
        assert wait_for_group_exit(process)
    assert "exp/ml_hlda is up to date" in run_to_completion(command)
    assert hash_output_files(Path()) == expected


def test_repeating_a_run_that_stops_at_stage_13_gives_the_same_results():
    corpus = "--corpus=table", f"--corpus-dir={write_spoken_corpus(Path.cwd())}"
    settings = (f"--set={setting}" for setting in [*SMALL_RUN_SETTINGS, "supervector_order=0"])
    command = [ROOT / "run.sh", *corpus, *settings, "--stop-stage=13"]
    run_to_completion(command)
    expected = hash_output_files(Path("exp/results"))
    assert "\ntri\t" in Path("exp/results/wer.tsv").read_text()
    run_to_completion([*command, "--stage=10"])
    assert hash_output_files(Path("exp/results")) == expected


def test_a_step_exits_when_its_parent_shell_is_killed(recipe_command):
    process = start_and_wait_for_log([*recipe_command, "--set=mmi_iters=1000"], "MMI 1")
    process.kill()
    process.communicate(timeout=60)
    assert not Path("exp/mmi_hlda/step.json").exists()


def test_a_concurrent_run_of_one_experiment_is_rejected(recipe_command):
    process = start_and_wait_for_log([*recipe_command, "--set=mmi_iters=1000"], "Stage 2")
    os.killpg(process.pid, signal.SIGSTOP)
    try:
        assert "another run is working in exp" in run_to_failure(recipe_command)
        run_to_completion([*recipe_command, "--tag=other", "--stop-stage=1"])
    finally:
        os.killpg(process.pid, signal.SIGKILL)
    process.communicate()
    assert wait_for_group_exit(process)
    with open("exp/.lock") as lock:
        assert try_lock_file(lock.fileno())


def test_a_later_stage_names_what_is_missing_or_stale(recipe_command):
    run_to_completion([*recipe_command, "--stop-stage=3"])
    assert "exp/ml_hlda is missing. Start from --stage 4." in run_to_failure(
        [*recipe_command, "--stage=6"]
    )
    stderr = run_to_failure([*recipe_command, "--stage=4", "--set=vad=false"])
    assert "which stage 2 makes, is out of date: that stage ran with vad=true" in stderr

    stage5_command = [*recipe_command, "--stage=5", "--stop-stage=5"]
    run_to_completion([*recipe_command, "--stage=4", "--stop-stage=4"])
    labels = Path("data/train/utt2lang")
    labels.write_text(labels.read_text().replace(" east", " north", 2))
    assert "data/train has changed since. Start from --stage 4" in run_to_failure(stage5_command)

    shutil.rmtree("exp/ml")
    assert "exp/ml, which stage 4 makes, is missing. Start from --stage 4" in run_to_failure(
        stage5_command
    )
    write_files("exp/ml", notes="mine")  # a user's own directory is not checked for staleness
    assert "Start from --stage" not in run_to_failure(stage5_command)


def test_a_changed_setting_reruns_only_the_dependent_steps(recipe_command):
    command = [*recipe_command, "--stop-stage=5"]
    run_to_completion(command)
    reused_dirs = re.findall(
        r"(\S+) is up to date", run_to_completion([*command, "--set=hlda_dim=20"])
    )
    assert {"data/plp", "exp/ml", "exp/ml/decide_test"} < set(reused_dirs)
    assert not [name for name in reused_dirs if "hlda" in name]

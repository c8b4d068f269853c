"""Faults, under a launcher like run.pl and under a real Slurm."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from pyaccent.errors import UsageError
from pyaccent.frontend.feature_archive import EXTRACTION_SHARD_UTTERANCES
from pyaccent.runtime.jobs import Jobs
from tests.runtime import job_functions
from tests.runtime.one_node import wait_until
from tests.support import ROOT, write_files, write_wav

LOCAL_LAUNCHER = shlex.quote(str(Path(__file__).with_name("launcher.sh")))
SLURM_LAUNCHER = ROOT / "utils/slurm.sh"

# As sitecustomize.py, it terminates a Python process that resolves a host or connects to one.
NO_NETWORK = """
import os, sys
open("guarded", "w").close()
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and os._exit(9))
"""


@pytest.fixture(autouse=True)
def importable_job_functions(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    Path("log").mkdir()


@pytest.fixture(params=["plain", "slurm"])
def cmd(request):
    if request.param == "plain":
        return LOCAL_LAUNCHER
    request.getfixturevalue("slurm")
    return "slurm.sh --mem 1G"


def write_piped_data_dir(*commands):
    """Write data for three shards. Reading the second recording of shard i runs `commands[i]`.

    The step itself, and not only a job, reads the first recording, for its sample rate.
    """
    write_wav("a.wav")
    keys = [f"u{n:03}" for n in range(3 * EXTRACTION_SHARD_UTTERANCES)]
    commands_by_key = dict(zip(keys[1::EXTRACTION_SHARD_UTTERANCES], commands, strict=False))
    lines = [
        f"{key} {commands_by_key[key]}; cat a.wav |\n"
        if key in commands_by_key
        else f"{key} a.wav\n"
        for key in keys
    ]
    speakers = "".join(f"{key} {key}\n" for key in keys)
    return write_files("data", wav_scp="".join(lines), utt2spk=speakers)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", pid], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


def list_queued_jobs(*options):
    return subprocess.check_output(["squeue", "--noheader", "--array", *options], text=True)


def test_only_the_unfinished_shards_of_a_killed_job_are_retried(cmd):
    jobs = Jobs(2, cmd, Path("log"))
    assert [*jobs.map(job_functions.compute_square, range(6), "")] == [0, 1, 4, 9, 16, 25]
    assert sorted(Path("attempts").read_text()) == [*"0123345"]
    assert sorted(os.listdir("log")) == ["job.1.log", "job.2.log", "retry1.1.log", "retry1.2.log"]


def test_a_job_that_keeps_failing_is_reported_with_its_log(cli, cmd):
    data = write_piped_data_dir(
        "echo >>attempts; echo no more memory >/proc/$PPID/fd/2; kill -9 $PPID"
    )
    error = cli("make-accent-feats", "--nj=1", f"--cmd={cmd}", data, "out", status=1).err
    assert "out/log/retry2.1.log ends:" in error
    assert "\n  no more memory\n" in error
    assert Path("attempts").read_text() == "\n" * 3
    assert not Path("out/feats.scp").exists()


def test_bad_input_is_reported_as_on_threads_and_not_retried():
    results = Jobs(2, LOCAL_LAUNCHER, Path("log")).map(job_functions.reject_from_two, range(9), "")
    assert [next(results), next(results)] == [0, 1]
    with pytest.raises(UsageError, match="^2 is too large.$"):
        next(results)
    assert sorted(os.listdir("log")) == ["job.1.log", "job.2.log"]


def test_a_launcher_that_succeeds_without_results_is_an_error(cli):
    error = cli("make-accent-feats", "--cmd=true", write_piped_data_dir(), "out", status=1).err
    assert "status 0, and there is no out/log/retry2.1.log" in error


def test_paths_are_not_interpreted_by_the_launchers_shell(cli):
    data = write_piped_data_dir()
    out = Path('JOB\'s $(touch ran) "é" | x')
    cli("make-accent-feats", data, "local")
    cli("make-accent-feats", "--nj=2", f"--cmd={LOCAL_LAUNCHER}", data, out)
    assert (out / "feats.ark").read_bytes() == Path("local/feats.ark").read_bytes()
    assert sorted(os.listdir(out / "log")) == ["job.1.log", "job.2.log", "make_accent_feats.log"]
    assert sorted(os.listdir()) == sorted([out.name, "a.wav", "data", "local", "log"])


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopping_a_step_ends_its_running_and_queued_jobs(cmd, signal_number):
    data = write_piped_data_dir(*["sleep 300 & echo $! $$ $PPID >>pids; wait"] * 3)
    command = [sys.executable, "-m", "pyaccent", "make-accent-feats", "--nj=3", f"--cmd={cmd}"]
    with subprocess.Popen(
        [*command, data, "out"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # as at a terminal
    ) as step:
        try:
            running_job_count = 3 if cmd == LOCAL_LAUNCHER else 2
            wait_until(
                lambda: (
                    Path("pids").exists()
                    and Path("pids").read_text().count("\n") == running_job_count
                )
            )
            assert cmd == LOCAL_LAUNCHER or list_queued_jobs("--states=PENDING")
        finally:
            step.send_signal(signal_number)
        status = step.wait()
        pids = Path("pids").read_text().split()
        if signal_number == signal.SIGKILL:
            step.stderr.read()  # until the launcher has exited too
            wait_until(lambda: not any(map(is_running, pids)))
        else:
            assert status == 128 + signal_number
            assert not [*Path("out/log").glob(".*")]
        assert not any(map(is_running, pids))
        assert cmd == LOCAL_LAUNCHER or not list_queued_jobs()
        assert "Traceback" not in step.stderr.read()


@pytest.mark.parametrize("rerun_cmd", ["", LOCAL_LAUNCHER], ids=["threads", "launcher"])
def test_a_job_that_outlives_a_killed_step_cannot_touch_the_next_run(rerun_cmd):
    with subprocess.Popen(
        [sys.executable, job_functions.__file__, f"{LOCAL_LAUNCHER} --detach"]
    ) as step:
        orphan_pid = wait_until(
            lambda: Path("orphan_pid").exists() and Path("orphan_pid").read_text()
        )
        step.kill()

    def release_orphan():
        assert is_running(orphan_pid)
        Path("go").touch()
        wait_until(lambda: not is_running(orphan_pid))

    job_functions.AFTER_JOBS_CALLBACKS[:] = [release_orphan]
    job_functions.write_word("new", Path("out"), Jobs(1, rerun_cmd))
    assert Path("go").exists()
    assert Path("out/word").read_text() == "new"
    assert sorted(os.listdir("out")) == [".pyaccent", "log", "step.json", "word"]


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="it counts threads as Linux does")
def test_a_job_has_one_thread(cmd, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "8")
    assert [*Jobs(1, cmd, Path("log")).map(job_functions.count_threads, [0], "")] == [(1, 1, 1)]


def test_jobs_run_an_encoder_without_a_network(cli, trained, whisper, monkeypatch):
    cli("prepare-encoder", "--layers=1", whisper, "encoder")
    cli("make-embeddings", trained / "dev", "encoder", "local")
    monkeypatch.setenv("PYTHONPATH", str(write_files("site", **{"sitecustomize.py": NO_NETWORK})))
    cli(
        "make-embeddings",
        "--nj=1",
        f"--cmd={LOCAL_LAUNCHER}",
        trained / "dev",
        "encoder",
        "launched",
    )
    assert Path("guarded").exists()
    assert Path("launched/feats.ark").read_bytes() == Path("local/feats.ark").read_bytes()


def test_slurm_gets_the_options_and_runs_the_command_as_kaldi_would(slurm):
    options = "--mem 700M --num-threads 2 --max-jobs-run 1 --time=7 -p main --gpu 0".split()
    command = ["echo", "a  N", "|", "tr", "a", "b", ";", "scontrol", "show", "job", "$SLURM_JOB_ID"]
    subprocess.run([SLURM_LAUNCHER, *options, "N=2:3", "my logs/%x.N", *command], check=True)
    assert sorted(os.listdir("my logs")) == ["%x.2", "%x.3"]
    log_text = Path("my logs/%x.2").read_text()
    assert "\nb  2\n" in log_text
    expected = "MinMemoryNode=700M CPUs/Task=2 ArrayTaskThrottle=1 TimeLimit=00:07:00 ArrayTaskId=2"
    assert {*expected.split()} < {*log_text.split()}


def test_slurm_failures_are_reported(slurm):
    def run_failing_job(*arguments):
        process = subprocess.run([SLURM_LAUNCHER, *arguments], capture_output=True, text=True)
        assert process.returncode == 1
        return process.stderr

    assert "1 of 2 jobs failed. Read log/2." in run_failing_job(
        "JOB=1:2", "log/JOB", "test", "JOB", "=", "1"
    )
    assert "sbatch took no job" in run_failing_job("--partition", "none", "log/none", "true")
    assert "Read log/gone." in run_failing_job(
        "log/gone", *"scancel $SLURM_JOB_ID ; sleep 300".split()
    )
    assert "CANCELLED" in Path("log/gone").read_text()

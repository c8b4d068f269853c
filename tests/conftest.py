"""Fixtures for every test directory, and the distribution of tests over pytest-xdist's workers."""

import importlib
import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings
from threadpoolctl import threadpool_limits

from pyaccent.cli.main import run_command
from pyaccent.errors import PyaccentError
from pyaccent.log import logger
from pyaccent.neural.checkpoint import fetch_checkpoint
from pyaccent.runtime.resume import IterationCheckpoint
from tests.runtime import one_node
from tests.support import (
    ROOT,
    get_kaldi_search_path,
    hash_output_files,
    run_pyaccent,
    skip_or_fail,
    write_corpus,
)

# The xdist groups of `get_group_name` that take longest, in the order in which they start.
SLOWEST_GROUPS = ("demo", "asr", "recipe.test_encoder", "trained", "recipe.test_parity")

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_configure(config):
    # By default, xdist starts the groups that have the most tests, which are not the slowest.
    config.option.loadscopereorder = False
    # With a core each, workers' steps default to one thread, and do not compete for the others.
    worker_name = os.environ.get("PYTEST_XDIST_WORKER")
    if worker_name and hasattr(os, "sched_setaffinity"):
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {cores[int(worker_name.removeprefix("gw")) % len(cores)]})
        threadpool_limits(1)  # or the threads that BLAS has started spin on that one core


def get_group_name(item):
    """Return the xdist group of the test `item`, or None if any worker may run it.

    Each worker builds its own copy of a fixture, so tests that share a slow one form a group.
    """
    if item.originalname.startswith("test_the_demo"):
        return "demo"
    if {"asr_dir", "slurm"} & set(item.fixturenames):  # one test uses both
        return "asr"
    definitions = item._fixtureinfo.name2fixturedefs.values()
    if any(overrides[-1].scope == "module" for overrides in definitions):
        return f"{item.path.parent.name}.{item.path.stem}"
    if "trained" in item.fixturenames:
        return "trained"
    return None


@pytest.hookimpl(tryfirst=True)  # some versions of xdist read the marks in this same hook
def pytest_collection_modifyitems(items):
    """Mark the groups for `--dist loadgroup`, and put the slowest tests first."""
    priorities = {}
    for item in items:
        group_name = get_group_name(item)
        if group_name:
            item.add_marker(pytest.mark.xdist_group(group_name))
        if group_name in SLOWEST_GROUPS:
            priorities[item] = SLOWEST_GROUPS.index(group_name)
        elif group_name or item.path.parent.name == "recipe":
            priorities[item] = len(SLOWEST_GROUPS)
        else:
            priorities[item] = len(SLOWEST_GROUPS) + 1
    items.sort(key=priorities.get)


@pytest.fixture(autouse=True)
def isolated_directory(tmp_path, monkeypatch):
    """Run each test in an empty directory, and remove the log handlers that it adds."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYACCENT_FINISHED", raising=False)
    yield
    logger.handlers.clear()


@pytest.fixture(scope="session")
def transformers():
    """The Python interpreter of the environment that has PyTorch and transformers."""
    if not (ROOT / ".transformers/installed").exists():
        skip_or_fail("transformers is not installed; run tests/install_transformers.sh")
    return ROOT / ".transformers/bin/python"


@pytest.fixture(scope="session")
def torch(transformers):
    """PyTorch, imported from the environment of `transformers` unless this one has it."""
    (site_packages,) = (ROOT / ".transformers/lib").glob("python*/site-packages")
    sys.path.append(str(site_packages))
    try:
        return importlib.import_module("torch")
    finally:
        importlib.import_module("torch._dynamo")  # optimisers import it later, with SymPy
        sys.path.remove(str(site_packages))


@pytest.fixture(scope="session")
def whisper():
    """The checkpoint directory of openai/whisper-tiny."""
    try:
        return fetch_checkpoint("openai/whisper-tiny")
    except PyaccentError as error:
        skip_or_fail(str(error))


@pytest.fixture(scope="session")
def require():
    """A function that calls `skip_or_fail` if an external program is not installed."""

    def check_program(program, remedy="install your system's package of it"):
        if not shutil.which(program, path=get_kaldi_search_path()):
            skip_or_fail(f"{program} is not installed; {remedy}")

    return check_program


@pytest.fixture(scope="session")
def kaldi(require):
    """A function that runs a Kaldi program and returns its stdout."""
    require("gmm-global-acc-stats", "run tests/install_kaldi.sh")
    path = get_kaldi_search_path()

    def run_program(program, *arguments):
        command = [shutil.which(program, path=path), *map(str, arguments)]
        process = subprocess.run(command, capture_output=True, text=True)
        assert process.returncode == 0, process.stderr
        return process.stdout

    return run_program


@pytest.fixture(scope="session")
def slurm_environment():
    """Start a one-node Slurm cluster, and yield the environment variables that select it."""
    reason = one_node.get_unavailable_reason()
    if reason:
        skip_or_fail(reason)
    with one_node.start_cluster() as variables:
        yield variables


@pytest.fixture
def slurm(slurm_environment, monkeypatch):
    """Direct Slurm's commands to the one-node cluster, for this test only."""
    for name, value in slurm_environment.items():
        monkeypatch.setenv(name, value)


@dataclass
class CommandResult:
    """The exit status, stdout and stderr of a pyaccent command."""

    status: int
    out: str
    err: str

    @property
    def rows(self):
        """The rows of the TSV table on stdout, as dictionaries keyed by its header."""
        header, *rows = (line.split("\t") for line in self.out.splitlines())
        return [dict(zip(header, row, strict=True)) for row in rows]


@pytest.fixture
def cli(capfd):
    """A function that runs a pyaccent command in this process and asserts its exit `status`."""

    def run_cli(*arguments, status=0):
        capfd.readouterr()
        try:
            actual_status = run_command([str(argument) for argument in arguments])
        except SystemExit as system_exit:
            actual_status = system_exit.code
        result = CommandResult(actual_status, *capfd.readouterr())
        assert actual_status == status, result.err
        return result

    return run_cli


@pytest.fixture
def assert_resumes(cli, monkeypatch):
    """A function that interrupts a step after `interrupt_after` iterations and reruns it.

    It asserts that no iteration is repeated, and that the output equals an uninterrupted run's.
    """

    def compare_runs(*arguments, interrupt_after):
        finish_iteration = IterationCheckpoint.finish_iteration
        iteration_counts = []  # one for each run

        def count_and_interrupt(self, state):
            finish_iteration(self, state)
            iteration_counts[-1] += 1
            is_second_run = len(iteration_counts) == 2
            if is_second_run and iteration_counts[-1] == interrupt_after:
                raise KeyboardInterrupt

        monkeypatch.setattr(IterationCheckpoint, finish_iteration.__name__, count_and_interrupt)
        for output_dir, status in (("uninterrupted", 0), ("resumed", 130), ("resumed", 0)):
            iteration_counts.append(0)
            stderr = cli(*arguments, output_dir, status=status).err
        assert "resumes after iteration" in stderr
        assert iteration_counts[0] == iteration_counts[1] + iteration_counts[2]
        assert hash_output_files(Path("resumed")) == hash_output_files(Path("uninterrupted"))

    return compare_runs


@pytest.fixture
def formats():
    """The directory of real and malformed sample files, which is outside the repository."""
    directory = ROOT.parent / "shared" / "formats"
    if not directory.is_dir():
        pytest.skip(f"the sample files are not in {directory}")
    return directory


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    """A synthetic corpus of 3 accents x 7 speakers x 2 recordings. Tests must not modify it."""
    return write_corpus(tmp_path_factory.mktemp("corpus"))


@pytest.fixture(scope="session")
def trained(corpus, tmp_path_factory):
    """The work directory of `pyaccent train --method=gmm`, with the classifier in model/."""
    work_dir = tmp_path_factory.mktemp("trained")
    run_pyaccent("train", "--method=gmm", f"--work-dir={work_dir}", corpus, work_dir / "model")
    return work_dir


@pytest.fixture
def sclite(require):
    """A function that runs sclite and returns [words, substitutions, deletions, insertions]."""
    require("sctk")

    def run_sclite(*arguments):
        command = ["sctk", "sclite", *arguments, "-o", "rsum", "stdout"]
        report = subprocess.check_output(command, text=True)
        sum_line = next(line for line in report.splitlines() if "| Sum" in line)
        _, word_count, _, *error_counts = map(int, re.findall(r"\d+", sum_line))
        return [word_count, *error_counts[:3]]

    return run_sclite

"""A step stops when the process in PYACCENT_RECIPE, or its own parent, exits."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from pyaccent.runtime.step import step
from tests.runtime.one_node import wait_until

TIMEOUT_SECONDS = 60
SLEEPING_STEP = f"""
import sys, time
from pathlib import Path
from {step.__module__} import step

@step
def sleep(out_dir, seconds):
    Path("started").touch()
    time.sleep(seconds)

sleep(Path("out"), float(sys.argv[1]))
print("finished")
"""


@pytest.fixture
def start_process():
    """Return a function that starts a process. The processes are killed after the test."""
    with ExitStack() as stack:

        def start(*command, **options):
            process = stack.enter_context(subprocess.Popen(command, **options))
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def recipe(start_process):
    return start_process("sleep", "300")


@pytest.fixture
def start_step(start_process, recipe):
    """Return a function that starts a step, which is not a child of `recipe`."""

    def start(seconds, *parent_command):
        command = [*parent_command, sys.executable, "-c", SLEEPING_STEP, str(seconds)]
        environment = os.environ | {"PYACCENT_RECIPE": str(recipe.pid)}
        return start_process(*command, env=environment, stdout=subprocess.PIPE)

    return start


def test_a_step_finishes_while_the_recipe_runs(start_step):
    assert start_step(1).communicate(timeout=TIMEOUT_SECONDS)[0] == b"finished\n"


@pytest.mark.parametrize("is_reaped", [True, False], ids=["reaped", "zombie"])
def test_a_step_stops_when_the_recipe_exits(start_step, recipe, is_reaped):
    process = start_step(2 * TIMEOUT_SECONDS)
    wait_until(Path("started").exists)
    recipe.kill()
    if is_reaped:
        recipe.wait()
    assert process.wait(TIMEOUT_SECONDS) == -signal.SIGTERM


def test_a_step_stops_when_its_parent_exits(start_step):
    shell = start_step(2 * TIMEOUT_SECONDS, "bash", "-c", '"$@"; true', "bash")
    wait_until(Path("started").exists)
    shell.kill()
    assert shell.communicate(timeout=TIMEOUT_SECONDS)[0] == b""  # the step holds the pipe open


def test_a_step_does_not_start_after_the_recipe_has_exited(start_step, recipe):
    recipe.kill()
    recipe.wait()
    assert start_step(0).wait(TIMEOUT_SECONDS) == -signal.SIGTERM
    assert not Path("out").exists()

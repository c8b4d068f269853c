"""The recipe's fork server, driven through its client."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest

from tests.support import ROOT

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the server needs Linux")

PROBE_STEP = """
import os, sys, time

def probe(action: str) -> int:
    '''Print this process's parent, directory, stage and input.'''
    try:
        print("first", os.getppid(), os.getcwd(), os.environ.get("PYACCENT_STAGE"), flush=True)
        if action == "sleep":
            time.sleep(60)
        if action == "crash":
            os.kill(os.getpid(), 9)
        print(sys.stdin.read(), file=sys.stderr)
        return 3
    finally:
        open("cleaned_up", "w").close()
"""


class Server:
    """A server and its clients, for a copy of the package that has the step `probe`."""

    def __init__(self):
        shutil.copytree(ROOT / "pyaccent", "lib/pyaccent", copy_function=os.symlink)
        self.step_path = Path("lib/pyaccent/steps/probe.py").absolute()
        self.step_path.write_text(PROBE_STEP)
        self.socket_path = Path(tempfile.mkdtemp(), "socket")  # tmp_path is too long for a socket
        self.environment = os.environ | {
            "PYTHONPATH": os.path.abspath("lib"),
            "PYTHONDONTWRITEBYTECODE": "1",
            "PATH": f"{Path(sys.executable).parent}:{os.defpath}",
        }
        command = [sys.executable, "-P", "-m", "pyaccent.cli.step_server", self.socket_path]
        self.process = subprocess.Popen(command, env=self.environment)
        while not self.socket_path.exists():
            assert self.process.poll() is None
            time.sleep(0.01)
        time.sleep(0.05)  # from bind to listen

    def start_probe(self, action, variables=None, **options):
        client = ROOT / "pyaccent/cli/step_client.py"
        command = [sys.executable, "-I", "-S", client, self.socket_path, "probe", action]
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        environment = self.environment | (variables or {})
        return subprocess.Popen(command, env=environment, text=True, **pipes, **options)

    def run_probe(self, variables=None, **options):
        """Return the first word that the probe prints, and whether the server ran it."""
        word, parent_pid, *_ = (
            self.start_probe("read", variables, **options).communicate()[0].split()
        )
        return word, int(parent_pid) == self.process.pid


@pytest.fixture
def server():
    server = Server()
    yield server
    server.process.terminate()
    server.process.wait()
    assert not server.socket_path.parent.exists()


def test_a_step_gets_the_clients_directory_stage_and_streams_and_returns_its_status(server):
    os.mkdir("elsewhere")
    client = server.start_probe("read", {"PYACCENT_STAGE": "4.5"}, cwd="elsewhere")
    stdout, stderr = client.communicate("input")
    assert stdout.split() == ["first", str(server.process.pid), os.path.abspath("elsewhere"), "4.5"]
    assert (stderr, client.returncode) == ("input\n", 3)


def test_a_step_starts_normally_with_other_variables_limits_or_source(server):
    assert server.run_probe() == ("first", True)
    assert server.run_probe({"OPENBLAS_CORETYPE": "Haswell"}) == ("first", False)
    assert server.run_probe(umask=0o077) == ("first", False)
    server.step_path.write_text(PROBE_STEP.replace("first", "edited"))
    assert server.run_probe() == ("edited", False)


@pytest.mark.parametrize("target", ["client", "server"])
def test_a_step_cleans_up_and_exits_when_its_client_or_server_is_stopped(server, target):
    client = server.start_probe("sleep")
    client.stdout.readline()
    (client if target == "client" else server.process).terminate()
    client.communicate(timeout=20)
    assert client.returncode == 128 + signal.SIGTERM
    assert Path("cleaned_up").exists()


def test_a_killed_step_is_reported(server):
    client = server.start_probe("crash")
    assert "the step was killed" in client.communicate(timeout=20)[1]
    assert client.returncode == 128 + signal.SIGKILL

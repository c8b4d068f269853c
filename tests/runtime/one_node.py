"""A real Slurm of one node on loopback, with its own settings, key and state.

To run a command against it: python -m tests.runtime.one_node COMMAND...
"""

import getpass
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

SEARCH_PATH = os.pathsep.join([os.environ["PATH"], "/usr/sbin"])
TIMEOUT_SECONDS = 120
PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch")

# The node claims two cores and 4 GB, whatever the machine has.
SLURM_CONF_TEMPLATE = """\
ClusterName=test
SlurmctldHost=localhost({address})
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={home}/munge.socket
StateSaveLocation={home}/state
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=500
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=2
NodeName=localhost NodeAddr={address} CPUs=2 RealMemory=4000
PartitionName=main Nodes=localhost Default=YES State=UP
"""


def get_unavailable_reason():
    """Return why Slurm cannot run on this machine, or "" if it can."""
    if not all(shutil.which(name, path=SEARCH_PATH) for name in PROGRAMS):
        return "Slurm is not installed; install slurmctld, slurmd, slurm-client and munge"
    if not _get_host_address().startswith("127."):
        return "this machine's name is not a loopback address, and Slurm would listen there"
    return ""


def _get_host_address():
    return socket.gethostbyname(socket.gethostname())


def wait_until(condition, describe_timeout=str):
    """Poll `condition` until it returns a true value, and return that. Fail on timeout."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, describe_timeout()
        time.sleep(0.05)
    return value


def _find_free_ports():
    with socket.socket() as first, socket.socket() as second:
        for server_socket in (first, second):
            server_socket.bind((_get_host_address(), 0))
        return [server_socket.getsockname()[1] for server_socket in (first, second)]


@contextmanager
def start_cluster():
    """Start the cluster, and yield the environment variables that point Slurm's commands to it."""
    with ExitStack() as stack:
        state_directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-")))
        state_directory.chmod(0o755)
        for name in ("state", "spool"):
            (state_directory / name).mkdir()
        key = state_directory / "munge.key"
        key.touch(0o600)
        key.write_bytes(os.urandom(128))
        settings = SLURM_CONF_TEMPLATE.format(
            home=state_directory,
            user=getpass.getuser(),
            address=_get_host_address(),
            ports=_find_free_ports(),
        )
        (state_directory / "slurm.conf").write_text(settings)
        variables = {"SLURM_CONF": str(state_directory / "slurm.conf")}
        environment = os.environ | variables | {"PATH": SEARCH_PATH}
        log = stack.enter_context(open(state_directory / "log", "ab"))

        def start_server(*command):
            server = subprocess.Popen(
                command, env=environment, stdout=log, stderr=log, start_new_session=True
            )
            stack.callback(server.wait)
            stack.callback(server.terminate)

        def read_output(*command):
            return subprocess.run(command, env=environment, capture_output=True, text=True).stdout

        start_server(
            *(
                "munged",
                "--foreground",
                f"--key-file={key}",
                f"--socket={state_directory}/munge.socket",
            ),
            *(f"--{kind}-file={state_directory}/munge.{kind}" for kind in ("pid", "seed")),
        )
        wait_until((state_directory / "munge.socket").exists, (state_directory / "log").read_text)
        start_server("slurmctld", "-D")
        start_server("slurmd", "-D", "-N", "localhost")
        wait_until(
            lambda: read_output("sinfo", "-h", "-o", "%T") == "idle\n",
            (state_directory / "log").read_text,
        )
        try:
            yield variables
        finally:
            read_output("scancel", "--partition=main")
            wait_until(lambda: not read_output("squeue", "-h"))


if __name__ == "__main__":
    if reason := get_unavailable_reason():
        sys.exit(reason)
    with start_cluster() as variables:
        sys.exit(subprocess.call(sys.argv[1:], env=os.environ | variables))

"""Runs a launcher in its own process group, so that none of its processes outlives the step."""

from __future__ import annotations

import os
import re
import select
import shlex
import signal
import subprocess
from collections.abc import Callable
from contextlib import suppress

from pyaccent.extras import get_recipe_directory

_CANCEL_TIMEOUT_SECONDS = 60
_POLL_INTERVAL_SECONDS = 5

# Terminates the launcher's process group when its standard input closes. That happens when this
# process exits, even by SIGKILL.
_SHELL_WATCHDOG = "exec 3<&0 </dev/null; (read -r _ <&3; kill -TERM 0) & exec 3<&-"


def parse_thread_count(cmd: str) -> int | None:
    """Return the cores that `cmd` reserves for each job, or None if it does not say.

    Kaldi's launchers take `--num-threads N`, or Grid Engine's `-pe NAME N`, and the last one
    counts. They reserve the cores, but do not tell the job.
    """
    counts = re.findall(r"""\s(?:--num[-_]threads[=\s]|-pe\s+\S+\s)\s*["']?([0-9]+)""", cmd)
    return int(counts[-1]) if counts else None


def run_launcher(cmd: str, arguments: list[str], poll: Callable[[], None] | None = None) -> int:
    """Run `cmd` with `arguments`, and return its exit status.

    As in Kaldi's scripts, the shell splits `cmd` into the launcher and its options. `poll` is
    called every few seconds while it runs.
    """
    search_path = os.pathsep.join([*os.get_exec_path(), str(get_recipe_directory() / "utils")])
    # The launcher and its descendants inherit this pipe, so it closes when they have all exited.
    read_descriptor, write_descriptor = os.pipe()
    with open(read_descriptor, "rb") as exit_pipe:
        try:
            launcher = subprocess.Popen(
                ["bash", "-c", f"{_SHELL_WATCHDOG}\n{cmd.strip()} {shlex.join(arguments)}"],
                stdin=subprocess.PIPE,
                stdout=2,
                env=os.environ | {"PATH": search_path},
                pass_fds=[write_descriptor],
                start_new_session=True,
            )
        finally:
            os.close(write_descriptor)
        with launcher:
            try:
                while poll and launcher.returncode is None:
                    with suppress(subprocess.TimeoutExpired):
                        launcher.wait(_POLL_INTERVAL_SECONDS)
                    poll()
                return launcher.wait()
            finally:
                _send_group_signal(launcher.pid, signal.SIGTERM)  # it cancels its jobs
                select.select([exit_pipe], [], [], _CANCEL_TIMEOUT_SECONDS)
                _send_group_signal(launcher.pid, signal.SIGKILL)


def _send_group_signal(group_id: int, signal_number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):  # macOS refuses a group of zombies
        os.killpg(group_id, signal_number)

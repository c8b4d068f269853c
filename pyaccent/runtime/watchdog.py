"""Stops a step when the recipe that started it exits. A killed shell does not stop its children."""

from __future__ import annotations

import os
import signal
import threading
import time

from pyaccent.errors import UsageError

_POLL_INTERVAL_SECONDS = 0.1


def start_recipe_watchdog() -> None:
    """Send SIGTERM to this process when its parent or the process PYACCENT_RECIPE exits.

    Without PYACCENT_RECIPE, do nothing. The variable is removed from the environment, so that a
    process starts at most one watchdog and its children start none.
    """
    value = os.environ.pop("PYACCENT_RECIPE", "")
    if not value:
        return
    if not value.isdecimal():
        raise UsageError(f"PYACCENT_RECIPE must be a process id, not '{value}'. Unset it.")
    recipe_pid = int(value)
    if not _is_existing_process(recipe_pid):  # a short step could finish before the first poll
        os.kill(os.getpid(), signal.SIGTERM)
    threading.Thread(
        target=_terminate_when_orphaned, args=(recipe_pid, os.getppid()), daemon=True
    ).start()


def _is_existing_process(pid: int) -> bool:
    """Return whether the process `pid` exists. A zombie does."""
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:  # it belongs to another user
        pass
    return True


def _terminate_when_orphaned(recipe_pid: int, parent_pid: int) -> None:
    time.sleep(_POLL_INTERVAL_SECONDS)
    import psutil  # after the first interval, so that an up-to-date step does not wait for it

    try:
        recipe = psutil.Process(recipe_pid)
        # is_running() detects a reused process id, but is true for a zombie.
        while (
            os.getppid() == parent_pid
            and recipe.is_running()
            and recipe.status() != psutil.STATUS_ZOMBIE
        ):
            time.sleep(_POLL_INTERVAL_SECONDS)
    except psutil.NoSuchProcess:
        pass
    os.kill(os.getpid(), signal.SIGTERM)

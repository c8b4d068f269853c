"""Prevents a command from overwriting one of its input files, under any of the file's names."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from pyaccent.errors import PyaccentError

# The inputs of each active `protect_inputs` block, as (device, inode). Threads share it.
_input_id_stack: list[set[tuple[int, int]]] = []


@contextmanager
def protect_inputs() -> Iterator[None]:
    """Track the files that are read in the block or decorated command, for `require_not_input`."""
    _input_id_stack.append(set())
    try:
        yield
    finally:
        _input_id_stack.pop()


def register_input(file: str | os.PathLike[str] | int) -> None:
    """Record that `file`, a path or descriptor, is read in this `protect_inputs` block."""
    if _input_id_stack and (file_id := _get_file_id(file)):
        _input_id_stack[-1].add(file_id)


def require_not_input(path: str) -> None:
    """Raise PyaccentError if `path` has been read in the current `protect_inputs` block."""
    if _input_id_stack and _get_file_id(path) in _input_id_stack[-1]:
        raise PyaccentError(f"{path} is an input too, and was not changed. Write to another file.")


def _get_file_id(file: str | os.PathLike[str] | int) -> tuple[int, int] | None:
    """Return (device, inode), or None unless `file` is a regular file."""
    with suppress(OSError, ValueError):
        status = os.stat(file)
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None

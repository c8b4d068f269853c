"""Temporary files for data that is too large for memory.

They have no directory entry, so the kernel frees them however the process ends.
"""

from __future__ import annotations

import functools
import os
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, BinaryIO, cast

from pyaccent.errors import PyaccentError

MAX_MEMORY_BYTES = 1 << 25  # of samples or of a copied stream; more goes to a temporary file

_FALLBACK_DIRECTORY = "/var/tmp"  # on disk, where /tmp is in memory
_MEMORY_FILE_SYSTEMS = ("tmpfs", "ramfs")


def get_scratch_directory() -> str:
    """Return TMPDIR if it is set, or else /tmp, or /var/tmp if only that one is on disk."""
    if directory := os.environ.get("TMPDIR"):
        return directory
    candidates = tempfile.gettempdir(), _FALLBACK_DIRECTORY
    return next(filter(_is_writable_disk_directory, candidates), candidates[0])


@functools.cache
def _is_writable_disk_directory(directory: str) -> bool:
    import psutil

    file_systems = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(True)}
    path = Path(directory).resolve()
    mount_point = next(filter(file_systems.__contains__, [path, *path.parents]), path)
    return os.access(path, os.W_OK) and file_systems.get(mount_point) not in _MEMORY_FILE_SYSTEMS


@contextmanager
def _convert_write_errors(directory: str, name: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PyaccentError(
            f"cannot write a temporary copy of {name} in {directory}: {error.strerror}. "
            "Set TMPDIR to a writable directory with more free space."
        ) from None


def _discard_file(file: IO[bytes]) -> None:
    with suppress(OSError):  # closing repeats a failed write, which has been reported
        file.close()


class ScratchFile:
    """An append-only temporary file, which is freed with this object. `name` is for messages."""

    def __init__(self, name: object) -> None:
        self._name = name
        self._directory = get_scratch_directory()
        with _convert_write_errors(self._directory, name):
            self._file = tempfile.TemporaryFile(dir=self._directory)  # noqa: SIM115
        weakref.finalize(self, _discard_file, self._file)

    def append(self, data: memoryview) -> None:
        with _convert_write_errors(self._directory, self._name):
            self._file.write(data)
            self._file.flush()

    def read_into(self, buffer: memoryview, offset: int) -> None:
        """Fill `buffer` with the bytes from `offset` on. It is thread-safe.

        A memory map is avoided, since its pages would count as resident memory.
        """
        unfilled = buffer.cast("B")
        while unfilled:  # one call transfers at most 2 GiB
            byte_count = os.preadv(self._file.fileno(), [unfilled], offset)
            if not byte_count:
                raise EOFError(f"offset {offset} is past the end of the copy of {self._name}")
            unfilled = unfilled[byte_count:]
            offset += byte_count


@contextmanager
def open_seekable_copy(blocks: Iterable[bytes], name: object) -> Iterator[BinaryIO]:
    """Yield a writable stream of `blocks`, at offset 0. It is on disk past MAX_MEMORY_BYTES."""
    directory = get_scratch_directory()
    copy = tempfile.SpooledTemporaryFile(MAX_MEMORY_BYTES, dir=directory)  # noqa: SIM115
    try:
        for block in blocks:
            with _convert_write_errors(directory, name):
                copy.write(block)
                copy.flush()
        copy.seek(0)
        yield cast(BinaryIO, copy)
    finally:
        _discard_file(copy)

"""Atomic writing of files and directories: a failure leaves no partial output."""

from __future__ import annotations

import fcntl
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from pyaccent.errors import PyaccentError

# Holds the name of the step that wrote a directory, then the names of its files, one on each line.
_OWNER_FILE = ".pyaccent"
_STAGING_DIRECTORY = ".staging"


@contextmanager
def open_atomic_file(path: str | Path) -> Iterator[BinaryIO]:
    """Yield a binary stream to a temporary file, which is renamed to `path` on success."""
    if os.path.exists(path) and not os.path.isfile(path):  # a device or a named pipe
        with open(path, "wb") as stream:
            yield stream
        return
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise PyaccentError(f"cannot write {path}: its directory does not exist. Create it first.")
    temporary_path = target.with_name(f".{target.name}.{os.getpid()}.partial")
    try:
        with open(temporary_path, "wb") as stream:
            yield stream
        if _STAGING_DIRECTORY not in target.parts:  # a staging directory is synced as a whole
            fsync_file(temporary_path)
        temporary_path.replace(target)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8."""
    with open_atomic_file(path) as stream:
        stream.write(text.encode())


@contextmanager
def open_atomic_directory(path: Path, step_name: str) -> Iterator[Path]:
    """Yield a staging directory, whose contents move into the directory `path` on success.

    They replace the files that `step_name` wrote there before, and no others. A directory that the
    user or another step wrote is refused. The JSON files that describe a directory are deleted
    first and moved last, so a directory that has them is complete.
    """
    require_replaceable(path, step_name)
    path.mkdir(parents=True, exist_ok=True)
    (path / _OWNER_FILE).touch()
    with open(path / _OWNER_FILE, "r+", encoding="utf-8") as owner_file:
        if not try_lock_file(owner_file.fileno()):
            raise PyaccentError(f"another run is writing {path}. Wait for it to end.")
        old_names = owner_file.read().splitlines()[1:]
        staging = path / _STAGING_DIRECTORY
        _remove_path(staging)
        staging.mkdir()
        try:
            yield staging
            new_names = sorted(os.listdir(staging), key=_get_commit_order)
            names = {*new_names, *(set(old_names) & set(os.listdir(path)))}
            owner_file.seek(0)
            owner_file.write("".join(f"{line}\n" for line in [step_name, *sorted(names)]))
            owner_file.truncate()
            for file in [path / _OWNER_FILE, *filter(Path.is_file, staging.rglob("*"))]:
                fsync_file(file)
            for name in sorted(names, key=_get_commit_order, reverse=True):
                _remove_path(path / name)
            for name in new_names:
                (staging / name).rename(path / name)
        finally:
            _remove_path(staging)


def try_lock_file(descriptor: int) -> bool:
    """Take an exclusive lock on the file `descriptor`. Return False if it is already locked.

    The lock lasts until every process that has this descriptor closes it or exits.
    """
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_pyaccent_output(path: Path) -> bool:
    """Return whether pyaccent has written, or has started to write, the directory `path`."""
    return (path / _OWNER_FILE).is_file()


def is_incomplete(path: Path, last_file: str) -> bool:
    """Return whether writing the directory `path` stopped before `last_file` had been moved in."""
    if not is_pyaccent_output(path) or (path / last_file).exists():
        return False
    lines = (path / _OWNER_FILE).read_text(encoding="utf-8").splitlines()
    return not lines or last_file in lines


def require_replaceable(path: Path, step_name: str) -> None:
    """Raise PyaccentError unless `path` is new, empty but for logs, or from `step_name`."""
    if (path / _OWNER_FILE).exists():
        previous_step = (path / _OWNER_FILE).read_text(encoding="utf-8").partition("\n")[0]
        if previous_step not in ("", step_name):
            raise PyaccentError(
                f"{path} holds the output of {previous_step}. Name another directory."
            )
    elif path.exists() and (not path.is_dir() or set(os.listdir(path)) - {"log"}):
        raise PyaccentError(
            f"{path} exists and pyaccent did not make it. Name a new or empty directory."
        )


def get_final_path(path: Path) -> Path:
    """Return the absolute path that `path` will have after it leaves its staging directory."""
    return Path(*(part for part in path.absolute().parts if part != _STAGING_DIRECTORY))


def fsync_file(path: Path) -> None:
    """Flush `path` to disk. Otherwise a power failure could leave a name without contents."""
    with open(path, "rb") as stream:
        os.fsync(stream.fileno())


def _get_commit_order(name: str) -> tuple[bool, bool]:
    """Return a sort key that puts JSON files after the others, and step.json last."""
    return name.endswith(".json"), name == "step.json"


def _remove_path(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)

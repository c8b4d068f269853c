"""Checkpoints, from which an interrupted step resumes.

They are stored in out_dir/.resume under the step's fingerprint, so they are never loaded with other
inputs, options or code. Outside a step, none are written.
"""

from __future__ import annotations

import itertools
import pickle
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Generic, TypeVar

from pyaccent.io.atomic import open_atomic_file
from pyaccent.log import logger
from pyaccent.runtime.jobs import Jobs

T = TypeVar("T")
Shard = TypeVar("Shard")

_CHECKPOINT_DIRECTORY = ".resume"

_checkpoint_paths: ContextVar[Iterator[Path] | None] = ContextVar("checkpoint_paths", default=None)


@contextmanager
def enable_checkpoints(out_dir: Path, fingerprint: str) -> Iterator[None]:
    """Enable checkpoints in the block, and delete those that have another `fingerprint`.

    The loops of a step are numbered in the order in which they start.
    """
    directory = out_dir / _CHECKPOINT_DIRECTORY
    for path in directory.glob("*"):
        if not path.name.startswith(fingerprint):
            path.unlink()
    paths = (directory / f"{fingerprint}.{loop_index}" for loop_index in itertools.count())
    token = _checkpoint_paths.set(paths)
    try:
        yield
    finally:
        _checkpoint_paths.reset(token)


def delete_checkpoints(out_dir: Path) -> None:
    """Delete the checkpoints of the step that writes `out_dir`."""
    shutil.rmtree(out_dir / _CHECKPOINT_DIRECTORY, ignore_errors=True)


class IterationCheckpoint(Generic[T]):
    """The checkpoint of a training loop: `completed_count` iterations, and the `state` after them.

    They are loaded from an interrupted run if there was one, and else are 0 and `start`. `label`
    names the loop in the log.
    """

    def __init__(self, label: str, start: T) -> None:
        self._path = _allocate_checkpoint_path()
        self.completed_count = 0
        self.state = start
        if self._path and self._path.exists():
            self.completed_count, self.state = _load_checkpoint(self._path)
            logger.info("%s resumes after iteration %d.", label, self.completed_count)

    def finish_iteration(self, state: T) -> None:
        """Count one more completed iteration, and save `state`, its result."""
        self.completed_count += 1
        self.state = state
        if self._path:
            _save_checkpoint(self._path, (self.completed_count, state))


def map_with_checkpoints(
    jobs: Jobs, function: Callable[[Shard], T], shards: Sequence[Shard], label: str
) -> Iterator[T]:
    """Like `Jobs.map`, but checkpoint each result: for shards slow enough to justify the space."""
    stem = _allocate_checkpoint_path()
    if not stem:
        yield from jobs.map(function, shards, label)
        return
    paths = [stem.with_name(f"{stem.name}.{index}") for index in range(len(shards))]
    saved_count = len(list(itertools.takewhile(Path.exists, paths)))
    if saved_count:
        logger.info("%s resumes after %d of %d.", label, saved_count, len(shards))
    yield from map(_load_checkpoint, paths[:saved_count])
    results = jobs.map(function, shards[saved_count:], label)
    for path, result in zip(paths[saved_count:], results, strict=True):
        _save_checkpoint(path, result)
        yield result


def _allocate_checkpoint_path() -> Path | None:
    """Return the path for the step's next loop, or None outside a step."""
    paths = _checkpoint_paths.get()
    return next(paths) if paths else None


def _save_checkpoint(path: Path, value: object) -> None:
    path.parent.mkdir(exist_ok=True)
    with open_atomic_file(path) as stream:
        pickle.dump(value, stream, pickle.HIGHEST_PROTOCOL)


def _load_checkpoint(path: Path) -> Any:
    with open(path, "rb") as stream:
        return pickle.load(stream)

"""Checks that a command can write its outputs, to be made before it does any work."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path

from pyaccent.errors import PyaccentError
from pyaccent.io.atomic import require_replaceable


def is_inside(path: Path, directory: Path) -> bool:
    """Return whether `path` is `directory` or lies under it, with symbolic links resolved."""
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(directory))


def require_writable_directory(path: Path) -> None:
    """Raise unless files can be created in `path`. It and its parents need not exist yet."""
    _create_probe_file(path, path.absolute(), prefix=".")


def require_model_directory(model_dir: Path, owner: str, input_paths: list[Path]) -> None:
    """Raise unless `owner` can replace `model_dir` without deleting an input or a user's files."""
    require_writable_directory(model_dir)
    require_replaceable(model_dir, owner)
    for path in input_paths:
        if is_inside(path, model_dir):
            raise PyaccentError(
                f"the model directory {model_dir} holds the input {path}. Name another directory."
            )


def require_writable_file(path: Path) -> None:
    """Raise unless `open_atomic_file` can write `path` once its parent directories exist."""
    if os.path.isdir(path):
        raise PyaccentError(f"cannot write {path}: it is a directory. Name a file.")
    if os.path.exists(path) and not os.path.isfile(path):  # a device or a named pipe
        return
    target = Path(os.path.realpath(path))
    _create_probe_file(path, target.parent, prefix=f".{target.name}.")


def _create_probe_file(output_path: Path, directory: Path, prefix: str) -> None:
    """Create and delete a file in `directory`, or in the nearest of its parents that exists."""
    existing_directory = next(filter(os.path.lexists, [directory, *directory.parents]))
    try:
        tempfile.NamedTemporaryFile(
            dir=existing_directory, prefix=prefix, suffix=".partial"
        ).close()
    except OSError as error:
        raise PyaccentError(
            f"cannot write {output_path}: {existing_directory}: {error.strerror}. "
            "Name a path that is writable."
        ) from None

"""The `files` of a model.json: the size and SHA-256 of every other file of the model."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.io.user_cache import get_cache_directory

MIN_CACHED_BYTES = 32 << 20

# Readers use these files if they exist, so one left by another model would change the results.
_OPTIONAL_FILE_PATTERNS = (
    "*.alimdl",
    "*.arpa",
    "*.gmm",
    "*.mat",
    "*.units",
    "cmvn_prior.json",
    "graphs.json",
    "variants.json",
    "accent/backend.json",
    "encoder/encoder.json",
)
_REMEDY = "Copy the whole model again, or export it again."


def build_manifest(directory: Path) -> dict[str, dict[str, Any]]:
    """Return the size and checksum of each file under `directory`, by its relative path."""
    return {
        path.relative_to(directory).as_posix(): {
            "size": path.stat().st_size,
            "sha256": _compute_sha256(path),
        }
        for path in sorted(directory.rglob("*"))
        if path.is_file() and not path.name.startswith(".")
    }


def require_files(directory: Path, names: Iterable[str]) -> None:
    """Raise PyaccentError, naming them, if any of the files `names` is not in `directory`."""
    missing = [
        str(directory / name) for name in sorted({*names}) if not (directory / name).exists()
    ]
    if missing:
        raise PyaccentError(
            f"the model is incomplete: it has no {format_truncated_list(missing)}. {_REMEDY}"
        )


def verify_manifest(directory: Path, manifest: Any) -> None:
    """Raise PyaccentError if a file is missing, has changed, or is a part of another model."""
    try:
        expected = {name: (entry["size"], entry["sha256"]) for name, entry in manifest.items()}
    except (AttributeError, KeyError, TypeError):
        raise PyaccentError(
            f"{directory / 'model.json'}: 'files' must give each file's size and sha256. {_REMEDY}"
        ) from None
    require_files(directory, expected)
    for name, (size, checksum) in expected.items():
        path = directory / name
        if not (path.is_file() and path.stat().st_size == size and _has_checksum(path, checksum)):
            raise PyaccentError(f"{path} does not match its checksum in model.json. {_REMEDY}")
    listed_paths = {directory / name for name in expected}
    for parent in sorted({directory, *(path.parent for path in listed_paths)}):
        for pattern in _OPTIONAL_FILE_PATTERNS:
            for path in parent.glob(pattern):
                if path not in listed_paths and not path.name.startswith("."):
                    raise PyaccentError(
                        f"{path} is not listed in model.json, and would change the model's "
                        "results. Remove it, or export the model again."
                    )


def _compute_sha256(path: Path) -> str:
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _has_checksum(path: Path, checksum: str) -> bool:
    """Return whether `path` has the SHA-256 `checksum`.

    A large file is hashed once. Like git's index, the user's cache then identifies it by its
    inode and timestamps: every write changes `st_ctime_ns`, which programs cannot set.
    """
    status = path.stat()
    if status.st_size < MIN_CACHED_BYTES:
        return _compute_sha256(path) == checksum
    identity = (checksum, status.st_dev, status.st_ino, status.st_mtime_ns, status.st_ctime_ns)
    cache_key = hashlib.sha256(repr(identity).encode()).hexdigest()
    marker = get_cache_directory("verified") / cache_key
    if os.path.exists(marker):
        return True
    if _compute_sha256(path) != checksum:
        return False
    with suppress(OSError):  # with a read-only cache, the file is hashed on every open
        marker.parent.mkdir(parents=True, exist_ok=True)
        marker.touch()
    return True

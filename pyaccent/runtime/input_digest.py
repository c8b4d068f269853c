"""Digests of files and directories, which detect changes to a step's inputs."""

from __future__ import annotations

import functools
import hashlib
import json
import os
import re
import stat
from collections.abc import Iterator
from pathlib import Path

from pyaccent.errors import PyaccentError
from pyaccent.io.audio import AUDIO_SUFFIXES
from pyaccent.io.text import read_json
from pyaccent.runtime.staleness import STEP_RECORD_FILE

# In digests, these files are identified by inode, size and modification time, and are not read.
LARGE_FILE_SUFFIXES = {".ark", ".gz", ".fst", ".tar", ".tgz", ".zip", *AUDIO_SUFFIXES}
# When an output is copied, these files are hard-linked.
HARD_LINKED_SUFFIXES = {*LARGE_FILE_SUFFIXES, ".safetensors"}


def compute_digest(directory: Path) -> str:
    """Return a hash of a file, or of a directory's files and those that its scp files name.

    Subdirectories, hidden files and step.json are ignored.
    """
    if directory.is_file():
        return _compute_checksum(directory).hex()
    if not directory.is_dir():
        raise PyaccentError(f"{directory} is not a directory or a file. Check the arguments.")
    return hash_json(list(_describe_contents(directory)))


def compute_input_digest(path: Path) -> str:
    """Extend `compute_digest` to the subdirectories that a step wrote in its output `path`."""
    names = []
    if (path / STEP_RECORD_FILE).is_file():
        names = sorted(
            set(read_json(path / STEP_RECORD_FILE).get("files", [])) & set(os.listdir(path))
        )
    subdirectories = [
        Path(parent) for name in names for parent, _, _ in sorted(os.walk(path / name))
    ]
    nested_contents = [
        [
            str(subdirectory.relative_to(path)),
            *_describe_contents(subdirectory, HARD_LINKED_SUFFIXES),
        ]
        for subdirectory in subdirectories
    ]
    return hash_json([compute_digest(path), nested_contents])


def _describe_contents(
    directory: Path, unread_suffixes: set[str] = LARGE_FILE_SUFFIXES
) -> Iterator[object]:
    """Yield values that identify the files in `directory`, without reading `unread_suffixes`."""
    identify_file = functools.cache(_identify_file)
    for path in sorted(directory.iterdir()):
        if path.name.startswith(".") or path.name == STEP_RECORD_FILE or not path.is_file():
            continue
        yield path.name
        if path.suffix.lower() in unread_suffixes:
            yield identify_file(os.fsencode(path))
        elif path.suffix == ".scp":
            for line in path.read_bytes().splitlines():
                key, *rest = line.strip().split(maxsplit=1) or [b""]
                location = b"".join(rest)
                if location.endswith(b"|"):  # any word of a command may name a file
                    yield line, [identify_file(word) for word in list_command_words(location)]
                else:
                    file_name, *offset_and_range = re.split(rb"(:[0-9]+(?:\[.*\])?)$", location)
                    yield key, identify_file(file_name) or file_name, offset_and_range
        else:
            yield _compute_checksum(path)


def list_command_words(command: bytes) -> list[bytes]:
    """Return the words of a shell `command`, without their quotes."""
    return re.findall(rb"""(?<=')[^']+(?=')|(?<=")[^"]+(?=")|[^\s'"|<]+""", command)


def _compute_checksum(path: Path) -> bytes:
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()


def _identify_file(name: bytes) -> tuple[int, int, int] | None:
    """Return (inode, size, modification time), or None if `name` is not a regular file.

    That is the same for every hard link to a file, until the file is written again.
    """
    try:
        status = os.stat(name)
    except (OSError, ValueError):
        return None
    is_file = stat.S_ISREG(status.st_mode)
    return (status.st_ino, status.st_size, status.st_mtime_ns) if is_file else None


def hash_json(value: object) -> str:
    """Return the first 32 hexadecimal digits of the SHA-256 of `value` as JSON."""
    return hashlib.sha256(json.dumps(value, default=repr).encode()).hexdigest()[:32]

"""Kaldi's extended file names: a path, `-`, `path:offset`, `command |` and `| command`."""

from __future__ import annotations

import os
import re
import signal
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import BufferedReader, FileIO
from pathlib import Path
from typing import BinaryIO, cast

from pyaccent.errors import PyaccentError
from pyaccent.io.atomic import open_atomic_file
from pyaccent.io.input_protection import register_input, require_not_input

_ARCHIVE_BUFFER_BYTES = 1 << 18  # lattices are parsed one buffer at a time
_MAX_QUOTED_STDERR_BYTES = 2000


def split_offset(name: str) -> tuple[str, int | None]:
    """Split `path:offset` into the path and the byte offset, which is None if there is none."""
    match = re.fullmatch(r"(.+):([0-9]{1,18})", name)
    return (match[1], int(match[2])) if match else (name, None)


def is_plain_path(name: str) -> bool:
    """Return whether the input `name` is a path, and not `-`, `command |` or `path:offset`."""
    return name != "-" and not name.endswith("|") and split_offset(name)[1] is None


def format_scp_location(path: str | os.PathLike[str]) -> str:
    """Return `path` as text for an scp line. Raise PyaccentError if it would be misread there."""
    location = os.fspath(path)
    is_text = not re.search("[\n\r\0\ud800-\udfff]", location)
    if not (is_text and is_plain_path(location) and location == location.strip()):
        raise PyaccentError(
            f"an scp file cannot hold the name {location!r}: it is not one line of UTF-8, or "
            "would be read as a command or an offset. Rename it."
        )
    return location


def count_remaining_bytes(stream: BufferedReader) -> int | None:
    """Return the number of unread bytes of a regular file, or None for a pipe or a gzip stream."""
    if not isinstance(stream.raw, FileIO):
        return None
    status = os.fstat(stream.fileno())
    return status.st_size - stream.tell() if stat.S_ISREG(status.st_mode) else None


def open_file(path: str | os.PathLike[str], buffer_size: int = -1) -> BufferedReader:
    """Open `path` for binary reading. It is never interpreted as a command or an offset."""
    register_input(path)
    try:
        return cast(BufferedReader, open(path, "rb", buffer_size))
    except FileNotFoundError:
        hint = "" if os.path.isabs(path) else f"; relative paths start from {os.getcwd()}"
        raise PyaccentError(f"{path} does not exist. Check the path{hint}.") from None
    except OSError as error:
        raise PyaccentError(f"cannot read {path}: {error.strerror}.") from None
    except ValueError:
        raise PyaccentError(f"{path!r} is not a file name. Check the path.") from None


@contextmanager
def open_decompressed(path: Path) -> Iterator[BufferedReader]:
    """Like `open_file`, but decompress the file if its name ends in .gz."""
    import gzip
    import zlib

    with open_file(path) as stream:
        try:
            yield (
                BufferedReader(gzip.GzipFile(fileobj=stream), _ARCHIVE_BUFFER_BYTES)
                if path.suffix == ".gz"
                else stream
            )
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise PyaccentError(
                f"{path} is cut off or damaged. Regenerate or replace it."
            ) from None


@contextmanager
def open_input(name: str) -> Iterator[BufferedReader]:
    """Open a Kaldi rxfilename: a path, `-`, `path:offset` or `command |`."""
    if name in ("-", ""):
        register_input(0)
        yield cast(BufferedReader, sys.stdin.buffer)
    elif name.rstrip().endswith("|"):
        with _read_command(name.rstrip()[:-1].strip()) as stream:
            yield stream
    else:
        path, offset = split_offset(name)
        with open_file(path, -1 if offset else _ARCHIVE_BUFFER_BYTES) as stream:
            if offset:
                if offset > (count_remaining_bytes(stream) or 0):
                    raise PyaccentError(
                        f"{path} ends before byte {offset:,}. It is cut off, or newer than the "
                        "scp file. Regenerate both."
                    )
                stream.seek(offset)
            yield stream


@contextmanager
def open_output(name: str) -> Iterator[BinaryIO]:
    """Open a Kaldi wxfilename: a path, which is written atomically, `-` or `| command`."""
    if name in ("-", "", "/dev/stdout"):
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
    elif name.lstrip().startswith("|"):
        with _write_command(name.lstrip()[1:].strip()) as stream:
            yield stream
    else:
        require_not_input(name)
        with open_atomic_file(name) as stream:
            yield stream
            require_not_input(name)  # an scp's files are opened only as they are read


def _make_bash_arguments(command: str) -> list[str]:
    if "\0" in command:
        raise PyaccentError(f"{command!r} is not a command. Check the file that holds it.")
    return ["bash", "-c", command]


def _make_command_error(command: str, status: int, stderr_text: str = "") -> PyaccentError:
    stderr_text = f": {stderr_text}" if stderr_text else ""
    return PyaccentError(
        f"the command '{command}' failed with status {status}{stderr_text}\n"
        "Run it by hand, from the same directory, and correct it."
    )


@contextmanager
def _read_command(command: str) -> Iterator[BufferedReader]:
    """Yield the standard output of the shell `command`. Raise PyaccentError if it fails."""
    import subprocess
    import tempfile

    with tempfile.TemporaryFile() as stderr_file:
        process = subprocess.Popen(
            _make_bash_arguments(command), stdout=subprocess.PIPE, stderr=stderr_file
        )
        output = cast(BufferedReader, process.stdout)

        def require_success() -> None:
            output.close()
            # A command dies of SIGPIPE when its reader stops early. That is not a failure.
            if process.wait() not in (0, -signal.SIGPIPE, 128 + signal.SIGPIPE):
                stderr_file.seek(
                    max(0, stderr_file.seek(0, os.SEEK_END) - _MAX_QUOTED_STDERR_BYTES)
                )
                stderr_text = stderr_file.read().decode(errors="replace").strip()
                raise _make_command_error(command, process.returncode, stderr_text) from None

        try:
            yield output
        except PyaccentError:
            if not output.peek(1):  # its output ended early, so prefer the command's error
                require_success()
            raise
        else:
            require_success()
        finally:
            output.close()
            process.kill()
            process.wait()


@contextmanager
def _write_command(command: str) -> Iterator[BinaryIO]:
    """Yield the standard input of the shell `command`. Raise PyaccentError if it fails."""
    import subprocess

    process = subprocess.Popen(_make_bash_arguments(command), stdin=subprocess.PIPE)
    stream = cast(BinaryIO, process.stdin)
    try:
        yield stream
    except BrokenPipeError:
        raise PyaccentError(f"the command '{command}' stopped reading. Check it.") from None
    finally:
        with suppress(BrokenPipeError):
            stream.close()
        process.wait()
    if process.returncode:
        raise _make_command_error(command, process.returncode)

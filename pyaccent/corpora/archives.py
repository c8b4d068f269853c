"""Download an archive with resumption and a checksum, and unpack it inside one directory."""

from __future__ import annotations

import functools
import hashlib
import http.client
import re
import shutil
import tarfile
import time
import urllib.error
import urllib.request
import zipfile
import zlib
from collections.abc import Iterator
from http import HTTPStatus
from pathlib import Path, PurePosixPath
from typing import IO

from pyaccent.corpora.catalogue import CorpusArchive
from pyaccent.errors import PyaccentError
from pyaccent.log import logger, report_progress
from pyaccent.version import VERSION

_BLOCK_BYTES = 1_000_000
_TIMEOUT_SECONDS = 60
_RETRY_DELAYS_SECONDS = (1, 4, 15)  # after consecutive attempts that add nothing to the file
_NETWORK_ERRORS = (OSError, http.client.HTTPException)
_ARCHIVE_ERRORS = (zipfile.BadZipFile, tarfile.TarError, zlib.error, EOFError)


class _TransferError(Exception):
    """A failure of the network or the server, which another attempt may not meet."""


def download_archive(url: str, archive: CorpusArchive, path: Path) -> None:
    """Download `url` to `path`, continuing after the bytes that `path` has, and verify it.

    A failed transfer keeps `path`, and a wrong checksum deletes it.
    """
    path.touch()
    try:
        _complete_file(url, archive, path)
    except PyaccentError:
        if not archive.fallback_url:
            raise
        logger.warning("cannot download %s. Trying %s.", url, archive.fallback_url)
        url = archive.fallback_url
        _complete_file(url, archive, path)
    with open(path, "rb") as stream:
        actual_sha256 = hashlib.file_digest(stream, "sha256").hexdigest()
    if actual_sha256 != archive.sha256:
        path.unlink()
        raise PyaccentError(
            f"{url} has the SHA-256 {actual_sha256}, and {archive.sha256} was expected. The "
            "download was deleted. Rerun the command, or give --mirror. If the publisher has "
            "replaced the file, give --checksums."
        )


def _complete_file(url: str, archive: CorpusArchive, path: Path) -> None:
    """Append the rest of `url` to `path`, with retries."""
    retry_delays = iter(_RETRY_DELAYS_SECONDS)
    max_size_bytes = path.stat().st_size
    while path.stat().st_size != archive.size_bytes:
        try:
            _append_remaining_bytes(url, archive, path)
            return
        except _TransferError as error:
            if path.stat().st_size > max_size_bytes:
                max_size_bytes = path.stat().st_size
                retry_delays = iter(_RETRY_DELAYS_SECONDS)
            delay_seconds = next(retry_delays, None)
            if delay_seconds is None:
                raise PyaccentError(
                    f"cannot download {url}: {error}. Rerun the command to resume, or give "
                    "--mirror."
                ) from None
            logger.warning("%s: %s. Retrying in %d s.", url, error, delay_seconds)
            time.sleep(delay_seconds)


def _append_remaining_bytes(url: str, archive: CorpusArchive, path: Path) -> None:
    """Complete `path` with one request for `url`, or raise _TransferError."""
    offset = path.stat().st_size
    response = _request_from_offset(url, offset)
    if response is None:
        return
    with response:
        content_range = re.match(r"bytes ([0-9]+)-", response.headers.get("Content-Range", ""))
        start = int(content_range[1]) if content_range else 0  # a server may ignore Range
        if start > offset:
            raise _TransferError(f"requested byte {offset}, and the response starts at {start}")
        content_length = response.headers.get("Content-Length", "")
        size_bytes = start + int(content_length) if content_length.isdecimal() else None
        if archive.size_bytes and size_bytes not in (None, archive.size_bytes):
            raise PyaccentError(
                f"{url} has {size_bytes} bytes, and {archive.size_bytes} were expected. Give "
                "--mirror. If the publisher has replaced the file, give --checksums."
            )
        size_bytes = size_bytes or archive.size_bytes
        logger.info("%s %s", "Resuming" if start else "Downloading", url)
        blocks = iter(functools.partial(_read_block, response), b"")
        if size_bytes:
            block_count = -(-(size_bytes - start) // _BLOCK_BYTES)
            blocks = report_progress(blocks, f"{archive.name}, MB", max(1, block_count))
        with open(path, "ab") as stream:
            stream.truncate(start)
            stream.writelines(blocks)
    if size_bytes and path.stat().st_size < size_bytes:
        raise _TransferError(f"the connection closed at byte {path.stat().st_size} of {size_bytes}")


def _request_from_offset(url: str, offset: int) -> http.client.HTTPResponse | None:
    """Request `url` from the byte `offset` on. Return None if it has no bytes there."""
    headers = {"User-Agent": f"pyaccent/{VERSION}"}
    if offset:
        headers["Range"] = f"bytes={offset}-"
    request = urllib.request.Request(url, headers=headers)
    try:
        response: http.client.HTTPResponse = urllib.request.urlopen(request, None, _TIMEOUT_SECONDS)
    except urllib.error.HTTPError as error:
        error.close()
        if error.code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
            return None
        if error.code >= 500 or error.code == HTTPStatus.TOO_MANY_REQUESTS:
            raise _TransferError(str(error)) from None
        raise PyaccentError(f"cannot download {url}: {error}. Give another --mirror.") from None
    except _NETWORK_ERRORS as error:
        raise _TransferError(str(getattr(error, "reason", error))) from None
    return response


def _read_block(response: http.client.HTTPResponse) -> bytes:
    """Return the next bytes of `response`. Network errors are kept apart from those of the disk."""
    try:
        return response.read(_BLOCK_BYTES)
    except _NETWORK_ERRORS as error:
        raise _TransferError(str(error)) from None


def unpack_archive(path: Path, output_directory: Path) -> None:
    """Write the regular files of the .zip or .tar.gz file `path` below `output_directory`.

    No link, device or permission is restored, and a name that leaves the directory is an error.
    """
    try:
        for name, member in _iter_regular_files(path):
            relative_path = PurePosixPath(name)
            if relative_path.is_absolute() or ".." in relative_path.parts:
                raise PyaccentError(
                    f"{path} has the member {name!r}, which is outside its directory. Do not trust "
                    "this archive: delete it, and give another --mirror."
                )
            output_path = output_directory / relative_path
            output_path.parent.mkdir(parents=True, exist_ok=True)
            with member, open(output_path, "wb") as stream:
                shutil.copyfileobj(member, stream)
    except _ARCHIVE_ERRORS as error:
        raise PyaccentError(
            f"cannot unpack {path}: {error}. Delete it, and give another --mirror."
        ) from None


def _iter_regular_files(path: Path) -> Iterator[tuple[str, IO[bytes]]]:
    """Yield the name and the contents of each regular file in the archive `path`."""
    if path.suffix == ".zip":
        with zipfile.ZipFile(path) as zip_file:
            files = [info for info in zip_file.infolist() if not info.is_dir()]
            for info in report_progress(files, f"{path.name}, files", len(files)):
                yield info.filename, zip_file.open(info)
        return
    # Not extractall: Debian 12's Python 3.11.2 lacks the extraction filters that make it safe.
    with tarfile.open(path) as tar_file:
        for member in tar_file:
            if member.isfile() and (contents := tar_file.extractfile(member)):
                yield member.name, contents
            elif not member.isdir():
                logger.warning("%s: skipped %r, which is not a regular file.", path, member.name)

"""A Whisper encoder that a model refers to by hub id and commit, instead of containing it.

Only the tensors of the layers in use are downloaded, by HTTP range requests. They are verified,
quantised to int8 and kept in the user's cache, so later uses need no network.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyaccent.errors import PyaccentError
from pyaccent.io.user_cache import get_cache_directory
from pyaccent.log import logger, report_progress
from pyaccent.neural.checkpoint import (
    CHECKPOINT_CONFIG_FILE,
    CHECKPOINT_WEIGHTS_FILE,
    Checkpoint,
    format_hub_error,
)

ByteRange = tuple[int, int]  # the start offset, and the offset after the end
RangeReader = Callable[[ByteRange], bytes]

_LENGTH_FIELD_BYTES = 8  # a safetensors file starts with the length of its JSON header
_MAX_HEADER_BYTES = 100_000_000  # the limit of the safetensors format
_MAX_REQUEST_BYTES = 1 << 24
_MAX_RETRIES = 3
_HTTP_PARTIAL_CONTENT = 206
_ENCODER_TENSOR_PATTERN = re.compile(r"(?:model\.)?encoder\.(?:layers\.(?P<index>[0-9]+)\.)?")


class _RangesUnsupportedError(Exception):
    """The server answered a range request with the whole file."""


@dataclass(frozen=True)
class PinnedEncoder:
    """The first `layer_count` encoder layers of the hub's model `name`, at commit `revision`."""

    name: str
    revision: str
    layer_count: int
    sha256: str  # of the bytes of those layers' tensors, in the order of the hub's file

    def __post_init__(self) -> None:
        # These become a path in the cache, and may come from a model that the user downloaded.
        if not (
            re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", str(self.name))
            and re.fullmatch(r"[0-9a-f]{40}", str(self.revision))
            and re.fullmatch(r"[0-9a-f]{64}", str(self.sha256))
        ):
            raise ValueError("expected a hub id, a commit hash and a SHA-256")

    @property
    def cache_directory(self) -> Path:
        """The directory that has the int8 checkpoint once `fetch` has finished."""
        directory_name = f"{self.name.replace('/', '--')}-{self.layer_count}-{self.sha256[:16]}"
        return get_cache_directory("encoders") / directory_name

    def fetch(self, quantise: Callable[[Checkpoint, Path], None]) -> Path:
        """Return `cache_directory`, after downloading the encoder if it is not there.

        `quantise(checkpoint, output_directory)` stores the downloaded checkpoint in int8. An
        interrupted download resumes, and concurrent processes wait for the first.
        """
        if self._is_cached():
            return self.cache_directory
        with self._lock_cache():
            if not self._is_cached():
                download_directory = Path(f"{self.cache_directory}.download")
                staging_directory = download_directory / "int8"
                staging_directory.mkdir(parents=True, exist_ok=True)
                self._download_checkpoint(download_directory)
                quantise(Checkpoint(download_directory), staging_directory)
                shutil.rmtree(self.cache_directory, ignore_errors=True)
                staging_directory.rename(self.cache_directory)
                shutil.rmtree(download_directory)
        return self.cache_directory

    def _is_cached(self) -> bool:
        names = CHECKPOINT_CONFIG_FILE, CHECKPOINT_WEIGHTS_FILE
        return all((self.cache_directory / name).is_file() for name in names)

    @contextmanager
    def _lock_cache(self) -> Iterator[None]:
        """Hold this encoder's lock, and convert a failure to write the cache to PyaccentError."""
        try:
            self.cache_directory.parent.mkdir(parents=True, exist_ok=True)
            with open(f"{self.cache_directory}.lock", "ab") as lock_file:
                fcntl.flock(lock_file, fcntl.LOCK_EX)
                yield
        except OSError as error:
            raise PyaccentError(
                f"cannot store {self.name} in {self.cache_directory.parent}: {error.strerror}. "
                "Set XDG_CACHE_HOME to a writable directory with 2 GB free."
            ) from None

    def _download_checkpoint(self, directory: Path) -> None:
        """Write config.json, and a model.safetensors with the tensors in use, to `directory`."""
        shutil.copyfile(
            self._fetch_whole_file(CHECKPOINT_CONFIG_FILE), directory / CHECKPOINT_CONFIG_FILE
        )
        read_range, source = self._open_weights()
        try:
            header, byte_ranges = _select_encoder_tensors(read_range, self.layer_count)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise PyaccentError(
                f"{CHECKPOINT_WEIGHTS_FILE} of {self.name} has no valid safetensors header. "
                "Check any proxy, and HF_ENDPOINT."
            ) from None
        logger.info(
            "Fetching %d encoder layers of %s (%.0f MB) from %s, once, into %s.",
            self.layer_count,
            self.name,
            sum(end - start for start, end in byte_ranges) / 1e6,
            source,
            self.cache_directory.parent,
        )
        weights_path = directory / CHECKPOINT_WEIGHTS_FILE
        actual_sha256 = _copy_ranges(read_range, header, byte_ranges, weights_path)
        if actual_sha256 != self.sha256:
            weights_path.unlink()
            raise PyaccentError(
                f"the tensors of {self.name} from {source} have the SHA-256 {actual_sha256}, and "
                f"the model expects {self.sha256}. Try again; if it persists, check HF_ENDPOINT."
            )

    def _open_weights(self) -> tuple[RangeReader, str]:
        """Return a reader of the hub's model.safetensors, and its source for messages."""
        from huggingface_hub import try_to_load_from_cache

        path = try_to_load_from_cache(self.name, CHECKPOINT_WEIGHTS_FILE, revision=self.revision)
        if not isinstance(path, str):
            try:
                self._request_range((0, _LENGTH_FIELD_BYTES))
                return self._request_range, "the Hugging Face hub"
            except _RangesUnsupportedError:
                logger.warning(
                    "the hub's server does not support range requests, so all of %s is downloaded.",
                    self.name,
                )
                path = self._fetch_whole_file(CHECKPOINT_WEIGHTS_FILE)

        def read_file_range(byte_range: ByteRange) -> bytes:
            start, end = byte_range
            with open(path, "rb") as stream:
                stream.seek(start)
                return stream.read(end - start)

        return read_file_range, "the Hugging Face cache"

    def _fetch_whole_file(self, filename: str) -> str:
        from huggingface_hub import hf_hub_download

        with self._convert_hub_errors():
            return hf_hub_download(self.name, filename, revision=self.revision)

    def _request_range(self, byte_range: ByteRange) -> bytes:
        from huggingface_hub import constants, hf_hub_url
        from huggingface_hub.utils import (  # type: ignore[attr-defined]
            build_hf_headers,
            hf_raise_for_status,
            http_stream_backoff,
        )

        start, end = byte_range
        range_headers = {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
        with (
            self._convert_hub_errors(),
            http_stream_backoff(
                "GET",
                hf_hub_url(self.name, CHECKPOINT_WEIGHTS_FILE, revision=self.revision),
                headers=build_hf_headers() | range_headers,
                timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT,
                max_retries=_MAX_RETRIES,
            ) as response,
        ):
            hf_raise_for_status(response)
            if response.status_code == _HTTP_PARTIAL_CONTENT:
                return response.read()
        raise _RangesUnsupportedError

    @contextmanager
    def _convert_hub_errors(self) -> Iterator[None]:
        try:
            yield
        # The client raises its HTTP library's exceptions, and that library depends on its version.
        except Exception as error:
            raise PyaccentError(
                f"this model's encoder, {self.name} at revision {self.revision[:8]}, cannot be "
                f"downloaded: {format_hub_error(error)}\n"
                "Check the network and any proxy, and run again to resume. Or copy "
                f"{self.cache_directory} from a machine that has used the model."
            ) from None


def _select_encoder_tensors(
    read_range: RangeReader, layer_count: int
) -> tuple[bytes, list[ByteRange]]:
    """Return the start of a safetensors file with the first `layer_count` encoder layers.

    Also return the ranges of the source file that follow it, each of at most _MAX_REQUEST_BYTES.
    """
    header_length = int.from_bytes(read_range((0, _LENGTH_FIELD_BYTES)), "little")
    if not 0 < header_length <= _MAX_HEADER_BYTES:
        raise ValueError(f"header length {header_length}")
    data_start = _LENGTH_FIELD_BYTES + header_length
    source_header = json.loads(read_range((_LENGTH_FIELD_BYTES, data_start)))
    selected_names = []
    for name in source_header:
        match = _ENCODER_TENSOR_PATTERN.match(name)
        if match and int(match["index"] or 0) < layer_count:
            selected_names.append(name)

    header: dict[str, Any] = {}
    contiguous_ranges: list[ByteRange] = []
    output_offset = 0
    for name in sorted(selected_names, key=lambda name: source_header[name]["data_offsets"]):
        start, end = (data_start + offset for offset in source_header[name]["data_offsets"])
        output_end = output_offset + end - start
        header[name] = source_header[name] | {"data_offsets": [output_offset, output_end]}
        output_offset = output_end
        if contiguous_ranges and contiguous_ranges[-1][1] == start:
            start, _ = contiguous_ranges.pop()
        contiguous_ranges.append((start, end))
    byte_ranges = [
        (offset, min(offset + _MAX_REQUEST_BYTES, end))
        for start, end in contiguous_ranges
        for offset in range(start, end, _MAX_REQUEST_BYTES)
    ]
    header_json = json.dumps(header).encode()
    header_json += b" " * (-len(header_json) % _LENGTH_FIELD_BYTES)  # aligns the tensors
    return len(header_json).to_bytes(_LENGTH_FIELD_BYTES, "little") + header_json, byte_ranges


def _copy_ranges(
    read_range: RangeReader, header: bytes, byte_ranges: list[ByteRange], path: Path
) -> str:
    """Write `header` and then `byte_ranges` to `path`, and return the SHA-256 of those ranges.

    Ranges that an interrupted call has written are not read again.
    """
    digest = hashlib.sha256()
    path.touch()
    with open(path, "r+b") as stream:
        stream.write(header)
        for start, end in report_progress(byte_ranges, "Fetching the encoder", len(byte_ranges)):
            data = stream.read(end - start)
            if len(data) < end - start:
                remainder = read_range((start + len(data), end))
                stream.write(remainder)
                data += remainder
            digest.update(data)
        stream.truncate()
    return digest.hexdigest()

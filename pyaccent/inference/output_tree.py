"""The files of --output-dir: their names, and whether each is up to date.

Beside each output `NAME` is a hidden `.NAME.done`, which records the source recording, a digest of
that recording and the settings, and a digest of the output as it was written.
"""

from __future__ import annotations

import enum
import errno
import hashlib
import json
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pyaccent.errors import PyaccentError
from pyaccent.inference.inputs import InputUtterance
from pyaccent.io.atomic import write_text
from pyaccent.io.description import resolve_model_path
from pyaccent.runtime.input_digest import hash_json, list_command_words

_MAX_HASHED_BYTES = 1 << 22  # a larger file of a model is identified by its size and time
_FATAL_ERROR_NUMBERS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)  # every later file would fail too


class OutputStatus(enum.Enum):
    MISSING = enum.auto()
    FINISHED = enum.auto()
    STALE = enum.auto()  # the recording, the model or an option has changed
    USER_OWNED = enum.auto()  # not up to date, but the user wrote or edited it


@dataclass(frozen=True)
class OutputFile:
    """The output of one utterance. `source` is its audio file, relative to `path`'s directory."""

    path: Path
    source: str
    input_digest: str

    @property
    def _record_path(self) -> Path:
        return self.path.with_name(f".{self.path.name}.done")

    def get_status(self) -> OutputStatus:
        """Compare the file with its record. Raise PyaccentError if it is another recording's."""
        if not os.path.isfile(self.path):
            return OutputStatus.MISSING
        content = self.path.read_bytes()
        record = self._read_record()
        is_unedited = record.get("output") == hashlib.sha256(content).hexdigest()
        if not content and not is_unedited:
            return OutputStatus.MISSING
        old_source = record.get("source", self.source)
        old_source_path = os.path.normpath(self.path.parent.resolve() / old_source)
        if old_source != self.source and os.path.isfile(old_source_path):
            raise PyaccentError(
                f"{self.path} is the output of another recording, {old_source_path}. Give another "
                "--output-dir, or --force to replace it."
            )
        if record.get("inputs") == self.input_digest:
            return OutputStatus.FINISHED
        return OutputStatus.STALE if is_unedited else OutputStatus.USER_OWNED

    def write(self, text: str) -> None:
        """Write `text` atomically, and then the record, so that no record precedes its output."""
        output_digest = hashlib.sha256(text.encode()).hexdigest()
        record = {"source": self.source, "inputs": self.input_digest, "output": output_digest}
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            write_text(self.path, text)
            write_text(self._record_path, json.dumps(record) + "\n")
        except OSError as error:
            if error.errno in _FATAL_ERROR_NUMBERS:
                raise
            raise PyaccentError(f"cannot write {self.path}: {error.strerror}.") from None

    def _read_record(self) -> dict[str, str]:
        """Return the record, or {} if it is missing or damaged."""
        try:
            return {
                key: str(value) for key, value in json.loads(self._record_path.read_bytes()).items()
            }
        except (AttributeError, OSError, ValueError):
            return {}


def plan_output_files(
    utterances: Sequence[InputUtterance],
    output_directory: Path,
    suffix: str,
    describe_inputs: Callable[[InputUtterance], object],
) -> Iterator[tuple[InputUtterance, OutputFile | PyaccentError]]:
    """Yield each distinct utterance with its output file, or with the reason why it has none.

    The tree below `output_directory` mirrors that below the deepest directory that contains all
    inputs. `suffix` replaces a file's extension, or follows it where two files would otherwise
    share an output. `describe_inputs` returns what, besides the audio, determines an output.
    """
    if not utterances:
        return
    root = os.path.commonpath({utterance.tree_root for utterance in utterances})
    # Case is ignored, as some file systems ignore it.
    tree_paths = {utterance.tree_path for utterance in utterances if utterance.is_file}
    stem_counts = Counter(os.path.splitext(path)[0].casefold() for path in tree_paths)
    owners: dict[Path, InputUtterance] = {}
    for utterance in utterances:
        stem, _ = os.path.splitext(utterance.tree_path)
        if not utterance.is_file or stem_counts[stem.casefold()] > 1:
            stem = utterance.tree_path
        path = output_directory / (os.path.relpath(stem, root) + suffix)
        owner = owners.setdefault(path, utterance)
        source_path = _get_source_path(utterance)
        if owner is utterance:
            source = source_path and os.path.relpath(source_path, os.path.realpath(path.parent))
            digest = hash_json([_describe_audio(utterance), describe_inputs(utterance)])
            yield utterance, OutputFile(path, source, digest)
        elif (_get_source_path(owner), _describe_audio(owner)) != (
            source_path,
            _describe_audio(utterance),
        ):
            message = f"{owner.name} and {utterance.name} would both be written to {path}."
            yield utterance, PyaccentError(f"{message} Give each its own --output-dir.")


def _get_source_path(utterance: InputUtterance) -> str:
    """Return the real path of the audio file, or "" if the audio comes from a command or an ark."""
    path = utterance.recording.rxfilename
    return os.path.realpath(path) if os.path.isfile(path) else ""


def _describe_audio(utterance: InputUtterance) -> object:
    """Return a value that changes when the utterance's audio does, but not when it is moved."""
    _, segment = utterance.recording.segments[utterance.name]
    rxfilename = utterance.recording.rxfilename
    if os.path.isfile(rxfilename):
        return _identify_file(rxfilename), segment
    if utterance.is_file:  # a pipe, which may carry other audio each time
        return os.urandom(16).hex()
    location = os.fsencode(rxfilename)
    archive_path, _, _ = location.rpartition(b":")
    words = [archive_path, *list_command_words(location)]
    return rxfilename, [_identify_file(word) for word in words if os.path.isfile(word)], segment


def _identify_file(path: str | bytes | Path) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def describe_model(name: str | os.PathLike[str] | None) -> object:
    """Return a value that changes when the model `name`, a directory or an id, does."""
    if name is None or not resolve_model_path(name).is_dir():
        return name
    # A model.json has the checksums of its model's subdirectories.
    paths = sorted(path for path in resolve_model_path(name).glob("[!.]*") if path.is_file())
    return [
        hashlib.sha256(path.read_bytes()).hexdigest()
        if path.stat().st_size <= _MAX_HASHED_BYTES
        else _identify_file(path)
        for path in paths
        if path.suffix.lower() != ".md"
    ]

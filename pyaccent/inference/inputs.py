"""Expands a command's INPUT arguments into utterances. No audio is read."""

from __future__ import annotations

import codecs
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePath

from pyaccent.data.directory import DataDir
from pyaccent.data.ids import escape_id
from pyaccent.data.recordings import Recording, UtteranceSegment, list_recordings
from pyaccent.data.validation import read_data_dir
from pyaccent.errors import PyaccentError, add_error_context
from pyaccent.inference.transcript import format_ctm_name
from pyaccent.io.audio import AUDIO_SUFFIXES, find_audio
from pyaccent.io.streams import open_file
from pyaccent.io.text import escape_nist_id, iter_keyed_lines, read_text_bytes

_SCP_PREFIX = "scp:"
_STDIN_NAME = "standard input"
_PROBE_BYTES = 1024
_TABLE_SUFFIXES = (".csv", ".tsv")
_LIST_SUFFIXES = (".txt", ".list", ".lst", *_TABLE_SUFFIXES)
_BINARY_CHARACTERS = rb"[\x01-\x08\x0e-\x19]"
_UNSAFE_FILE_NAME_CHARACTERS = r"^\.|[/\x00]"


@dataclass(frozen=True, eq=False)
class InputUtterance:
    """What gets one result: an audio file, or an utterance of an scp file or data directory."""

    name: str  # the path as given, or the utterance id; a key of `recording.segments`
    recording: Recording
    # The directory whose tree --output-dir mirrors: the input directory, or else a file's own.
    tree_root: str = ""
    speaker: str | None = None  # if the input names one; unique among all inputs

    @classmethod
    def from_file(
        cls, path: str, tree_root: str | None = None, speaker: str | None = None
    ) -> InputUtterance:
        """Return the whole file `path` as an utterance. `tree_root` defaults to its directory."""
        tree_root = os.path.dirname(path) if tree_root is None else tree_root
        return cls(path, Recording.from_file(path), os.path.abspath(tree_root), speaker)

    @property
    def is_file(self) -> bool:
        """Whether `name` is a path, and not a Kaldi id."""
        return not self.recording.error_context

    @property
    def tree_path(self) -> str:
        """The file's absolute path. An id counts as the name of a file in `tree_root`."""
        if self.is_file:
            return os.path.abspath(self.name)
        return os.path.join(self.tree_root, escape_id(self.name, _UNSAFE_FILE_NAME_CHARACTERS))

    @property
    def nist_id(self) -> str:
        """The first field of a CTM line: the file name without extension, or the utterance id."""
        if self.is_file:
            return format_ctm_name(PurePath(self.name).stem)
        return escape_nist_id(self.name)  # a Kaldi id is already escaped, and must match its STM


@dataclass
class InputSet:
    """The utterances of a command's inputs, and an error for each input that is unusable."""

    utterances: list[InputUtterance] = field(default_factory=list)
    errors: list[PyaccentError] = field(default_factory=list)
    source_files: list[str] = field(default_factory=list)  # such as lists and tables

    def list_files(self) -> list[str]:
        """Return the paths that no output may replace."""
        return [*self.source_files, *(item.recording.rxfilename for item in self.utterances)]

    def get_nist_ids(self) -> dict[InputUtterance, str]:
        """Return the ids for a combined CTM or RTTM. Files that share a stem keep their paths."""
        ids_by_name = {utterance.name: utterance.nist_id for utterance in self.utterances}
        id_counts = Counter(ids_by_name.values())
        return {
            utterance: format_ctm_name(utterance.name)
            if utterance.is_file and id_counts[utterance.nist_id] > 1
            else utterance.nist_id
            for utterance in self.utterances
        }


def expand_inputs(arguments: Iterable[str]) -> InputSet:
    """Return the utterances of `arguments`, in order.

    An argument is an audio file, a directory of them, a Kaldi data directory, `scp:FILE`, a CSV or
    TSV table with a column of paths, a text file of paths, or `-` for paths on standard input.
    """
    inputs = InputSet()
    for argument in arguments:
        inputs.source_files.append(argument.removeprefix(_SCP_PREFIX))
        try:
            for item in _expand_argument(argument):
                if isinstance(item, PyaccentError):
                    inputs.errors.append(item)
                elif item.speaker is None:
                    inputs.utterances.append(item)
                else:
                    inputs.utterances.append(replace(item, speaker=f"{argument}: {item.speaker}"))
        except PyaccentError as error:
            inputs.errors.append(error)
    return inputs


def list_data_utterances(data: DataDir, tree_root: str = "") -> list[InputUtterance]:
    """Return the utterances of `data`, with those of one recording together."""
    return [
        InputUtterance(key, recording, tree_root, data.utt2spk[key])
        for recording in list_recordings(data)
        for key in recording.segments
    ]


def _expand_argument(argument: str) -> Sequence[InputUtterance | PyaccentError]:
    if argument == "-":
        return _expand_path_list(sys.stdin.buffer.read(), _STDIN_NAME, "")
    if argument.startswith(_SCP_PREFIX) and not os.path.lexists(argument):
        return _expand_scp(argument.removeprefix(_SCP_PREFIX))
    if not _is_text_file(argument):
        return _expand_path(argument)
    path = Path(argument)
    if path.suffix.lower() == ".scp":
        raise PyaccentError(
            f"{argument} is a Kaldi script file, whose lines may run commands. To use it, give "
            f"{_SCP_PREFIX}{argument}."
        )
    from pyaccent.corpora.spreadsheet import has_header
    from pyaccent.corpora.table import PATH_HEADINGS

    if path.suffix.lower() in _TABLE_SUFFIXES and has_header(path, {"path": PATH_HEADINGS}):
        return list(_expand_table(path))
    return _expand_path_list(read_text_bytes(path), argument, os.path.dirname(argument))


def _is_text_file(path: str) -> bool:
    """Return whether `path` is a regular file of text. A pipe cannot be probed, so it is audio."""
    suffix = PurePath(path).suffix.lower()
    if suffix in AUDIO_SUFFIXES or not os.path.isfile(path):
        return False
    if suffix in _LIST_SUFFIXES:
        return True
    with open_file(path) as stream:
        head = stream.read(_PROBE_BYTES)
    return not (head.startswith(b"NIST_1A") or b"\0" in head or re.search(_BINARY_CHARACTERS, head))


def _expand_path(path: str) -> list[InputUtterance]:
    """Return the utterances of an audio file, a directory of audio files, or a data directory."""
    if not os.path.exists(path):
        open_file(path).close()  # raises the error that names the cause
    if not os.path.isdir(path):
        return [InputUtterance.from_file(path)]
    directory = Path(path)
    if (directory / "wav.scp").exists():
        return list_data_utterances(read_data_dir(directory), os.path.abspath(path))
    audio_paths = find_audio(directory)
    if not audio_paths:
        raise PyaccentError(f"{path} holds no audio files and no wav.scp. Check the path.")
    # The names start with `path` as it was typed, which Path would normalise.
    return [
        InputUtterance.from_file(os.path.join(path, audio_path.relative_to(directory)), path)
        for audio_path in audio_paths
    ]


def _expand_scp(path: str) -> list[InputUtterance]:
    """Return an utterance for each line of the wav.scp file `path`, or of standard input for -."""
    if path == "-":
        lines = list(iter_keyed_lines(sys.stdin.buffer, _STDIN_NAME))  # type: ignore[arg-type]
    else:
        with open_file(path) as stream:
            lines = list(iter_keyed_lines(stream, path))
    tree_root = os.path.dirname(os.path.abspath(path))
    utterances: dict[str, InputUtterance] = {}
    for location, key, rxfilename in lines:
        if not rxfilename:
            raise PyaccentError(
                f"{location}: expected an id and a path. Correct the line, or omit "
                f"'{_SCP_PREFIX}' if this is a list of paths."
            )
        if key in utterances:
            raise PyaccentError(f"{location}: the id {key} is repeated. Rename or remove one.")
        context = f"{location}: {key}"
        recording = Recording(rxfilename, context, {key: (context, UtteranceSegment())})
        utterances[key] = InputUtterance(key, recording, tree_root)
    if not utterances:
        raise PyaccentError(f"{_SCP_PREFIX}{path} lists no recordings. Check the path.")
    return list(utterances.values())


def _expand_table(table_path: Path) -> Iterator[InputUtterance | PyaccentError]:
    """Yield an utterance for each distinct file in the path column of a corpus table."""
    from pyaccent.corpora.spreadsheet import read_spreadsheet
    from pyaccent.corpora.table import PATH_HEADINGS, SPEAKER_HEADINGS, resolve_audio_path

    rows = list(
        read_spreadsheet(table_path, {"path": PATH_HEADINGS}, {"speaker": SPEAKER_HEADINGS})
    )
    if not rows:
        raise PyaccentError(f"{table_path} lists no recordings. Add a row for each.")
    seen_paths = set()
    for location, row in rows:
        path = resolve_audio_path(table_path.parent, row["path"])
        if not row["path"]:
            yield PyaccentError(f"{location}: the row has no path. Fill it in, or remove the row.")
        elif not os.path.isfile(path):
            yield PyaccentError(
                f"{location}: there is no file {path}. Paths start from the table's directory."
            )
        elif path not in seen_paths:
            seen_paths.add(path)
            yield InputUtterance.from_file(str(path), speaker=row["speaker"] or None)


def _expand_path_list(
    content: bytes, list_name: str, list_directory: str
) -> list[InputUtterance | PyaccentError]:
    """Return the utterances of a list of paths, which are separated by line breaks or by NULs.

    A file that is listed more than once counts once.
    """
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise PyaccentError(f"{list_name}: this is UTF-16 text. Save it as UTF-8.")
    if re.search(_BINARY_CHARACTERS, content[:_PROBE_BYTES]):
        raise PyaccentError(
            f"{list_name}: expected a list of paths, and found binary data. For audio from a "
            "pipe, give /dev/stdin."
        )
    content = content.removeprefix(codecs.BOM_UTF8)
    is_nul_separated = b"\0" in content.rstrip(b"\0") or b"\n" not in content
    lines = content.split(b"\0") if is_nul_separated and b"\0" in content else content.splitlines()
    utterances: dict[str, InputUtterance] = {}
    errors = []
    for line_number, line in enumerate(lines, 1):
        try:
            with add_error_context(f"{list_name}:{line_number}"):
                if path := _resolve_listed_path(os.fsdecode(line), list_directory):
                    for utterance in _expand_path(path):
                        utterances.setdefault(utterance.tree_path, utterance)
        except PyaccentError as error:
            errors.append(error)
    if not utterances:
        reason = f"none of its lines names a recording.\n{errors[0]}" if errors else "it is empty."
        raise PyaccentError(f"{list_name} is read as a list of paths, and {reason}")
    return [*utterances.values(), *errors]


def _resolve_listed_path(line: str, list_directory: str) -> str:
    """Return the path on a `line` of a list, or "" for a blank line or a comment.

    A relative path starts from the working directory or from `list_directory`. Surrounding spaces
    and double quotes are removed, unless they are part of a file's name.
    """
    stripped_line = line.strip().strip("\0")
    if not stripped_line:
        return ""
    for path in (line, stripped_line, stripped_line.removeprefix('"').removesuffix('"')):
        matches = list(filter(os.path.exists, [path, os.path.join(list_directory, path)]))
        if matches and not os.path.samefile(matches[0], matches[-1]):
            raise PyaccentError(
                f"both {matches[0]} and {matches[-1]} exist. List absolute paths, or give the "
                "list on standard input, whose paths start from the working directory."
            )
        if matches:
            return matches[0]
    return "" if stripped_line.startswith("#") else stripped_line

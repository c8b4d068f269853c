"""Validation of data directories, and the validating reader `read_data_dir`.

Each find_* function reports problems as messages that start with "file:line". None modifies a file.
"""

from __future__ import annotations

import itertools
import re
import shlex
from collections.abc import Iterable, Iterator
from pathlib import Path

from pyaccent.data.directory import PARTIAL_GENDER_FILE, DataDir, get_key_kind, load_tables
from pyaccent.data.ids import COLOUR_CODE, get_label_key
from pyaccent.data.recordings import Recording, UtteranceSegment, list_recordings
from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.io.text import read_text_table
from pyaccent.log import logger
from pyaccent.runtime.jobs import Jobs

_MAX_LISTED_PROBLEMS = 20
# The tables that define the utterances and their audio or features.
_CORE_TABLES = ("utt2spk", "segments", "wav.scp", "feats.scp")
_USER_EDITED_TABLES = ("text", "partial_text", "utt2lang", "spk2lang", "spk2region", "spk2gender")
_PARTIAL_TABLES = (  # those that need not have a line for every key
    "spk2lang",
    "spk2region",
    "spk2gender",
    "partial_text",
    "utt2ref",
    "reco2nonspeech",
    "reco2origin",
)
_VALUE_FORMATS = {  # table name -> regular expression, and its description
    "utt2spk": (r"\S+", "one speaker"),
    "utt2uniq": (r"\S+", "one id"),
    "utt2num_frames": (r"[0-9]+", "a number of frames"),
    "spk2gender": (r"[mf]", "m or f"),
    "wav.scp": (r".+", "a file or a command"),
    "feats.scp": (r".+", "a file or a command"),
}
_CONTROL_CHARACTER = r"[\x00-\x08\x0e-\x1f\x7f-\x9f]"  # other than white space
_KALDI_REJECTED_PATTERNS = (
    (rb"\A\xef\xbb\xbf", "a byte order mark"),
    (rb"\r", "Windows line endings"),
    (rb"(?m)^[ \t\r]*\n", "a blank line"),
    (rb"(?m)^\S*\xc2\xa0", "a no-break space after an id"),
    (rb"[^\n]\Z", "no newline at its end"),
)


def format_fix_command(path: Path) -> str:
    """Return the shell command that repairs the data directory `path`."""
    return f"utils/fix_data_dir.sh {shlex.quote(str(path))}"


def format_problem_list(messages: Iterable[str]) -> str:
    """Return the first distinct `messages`, one per line, and the count of the others."""
    distinct = list(dict.fromkeys(messages))
    listed = distinct[:_MAX_LISTED_PROBLEMS]
    if len(distinct) > len(listed):
        listed.append(f"and {len(distinct) - len(listed)} more.")
    return "\n".join(listed)


def read_data_dir(path: Path) -> DataDir:
    """Read the data directory `path`, and raise PyaccentError if its core tables disagree.

    The core tables are utt2spk, segments, wav.scp and feats.scp. Unlike Kaldi, this accepts any
    line endings, and only warns about unsorted lines.
    """
    data, duplicates = load_tables(path)
    errors = itertools.chain(find_malformed_values(data, _CORE_TABLES), find_mistyped_keys(data))
    if error := next(errors, None):
        raise PyaccentError(error)
    fixable_errors = [
        *duplicates,
        *find_incomplete_utterances(data, _CORE_TABLES).values(),
        *find_unused_keys(data, _CORE_TABLES),
    ]
    if fixable_errors:
        raise PyaccentError(f"{fixable_errors[0]}\nCorrect it, or run: {format_fix_command(path)}")
    if not data.utt2spk:
        raise PyaccentError(f"{path} lists no utterances. Fill in its wav.scp and utt2spk.")
    if problem := next(find_unsorted_tables(data), None):
        logger.warning(
            "%s Kaldi would reject it. Sort it with: %s", problem, format_fix_command(path)
        )
    return data


def find_malformed_values(
    data: DataDir, table_names: tuple[str, ...] | None = None
) -> Iterator[str]:
    """Yield a message for each malformed value in `segments` and `table_names` (default: all)."""
    for name, (pattern, expected) in _VALUE_FORMATS.items():
        if table_names is not None and name not in table_names:
            continue
        for key, value in data.get_table(name).items():
            if not re.fullmatch(pattern, value):
                location = data.format_location(name, key)
                yield f"{location}: expected {expected} and found '{value}'. Correct the line."
    for key, value in data.get_table("segments").items():
        try:
            UtteranceSegment.parse_line(value)
        except PyaccentError as error:
            yield f"{data.format_location('segments', key)}: {error}"


def find_mistyped_keys(data: DataDir) -> Iterator[str]:
    """Yield a message for each key that differs from an id only by case, quotes or a separator.

    Ignoring these like other unused keys would silently lose a label or a transcript.
    """
    for name in _USER_EDITED_TABLES:
        table = data.get_table(name)
        valid_ids = data.utt2spk if get_key_kind(name) == "utterance" else data.utt2spk.values()
        unused_keys = sorted(table.keys() - valid_ids)
        if not unused_keys:
            continue
        missing_ids = {get_label_key(key): key for key in valid_ids if key not in table}
        for key in unused_keys:
            stripped_key = re.split("[,;|]", COLOUR_CODE.sub("", key))[0].strip("\"'")
            if expected_id := missing_ids.get(get_label_key(stripped_key)):
                yield (
                    f"{data.format_location(name, key)}: expected the id {expected_id}, spelt as "
                    "in utt2spk, "
                    "and then a space or a tab. Correct all such lines."
                )


def find_incomplete_utterances(
    data: DataDir, table_names: tuple[str, ...] | None = None
) -> dict[str, str]:
    """Return a message, by utterance id, for those that one of `table_names` (or any) lacks."""
    messages: dict[str, str] = {}
    for name, table in data.tables.items():
        if name in _PARTIAL_TABLES or (table_names is not None and name not in table_names):
            continue
        kind = get_key_kind(name)
        for utterance, speaker in data.utt2spk.items():
            if kind == "utterance":
                key = utterance
            elif kind == "recording":
                key = data.get_recording_id(utterance)
            else:
                key = speaker
            if key not in table:
                message = f"{data.path / name} has no line for the {kind} {key}."
                messages.setdefault(
                    utterance, f"{data.format_location('utt2spk', utterance)}: {message}"
                )
    return messages


def find_unused_keys(data: DataDir, table_names: tuple[str, ...] | None = None) -> Iterator[str]:
    """Yield a message for each key of `table_names` (default: all) that no utterance uses.

    If `table_names` is given, recordings without segments are accepted: they lose no utterance.
    """
    used_keys = data.collect_keys(data.utt2spk)
    for name, table in data.tables.items():
        kind = get_key_kind(name)
        if kind is None:
            continue
        may_be_unused = kind == "recording" and "segments" in data.tables
        if table_names is None or (name in table_names and not may_be_unused):
            for key in sorted(table.keys() - used_keys[kind]):
                location = data.format_location(name, key)
                yield f"{location}: utt2spk has no utterance for this {kind}."


def find_unsorted_tables(data: DataDir) -> Iterator[str]:
    """Yield a message for the first key of each file that is out of order."""
    for name, key_locations in data.locations.items():
        for previous, key in itertools.pairwise(key_locations):
            if previous > key:
                location = data.format_location(name, key)
                yield f"{location}: not sorted: this key belongs before {previous}."
                break


def find_speaker_order_conflict(data: DataDir) -> str | None:
    """Return a message if sorting utt2spk by utterance does not sort it by speaker too.

    Kaldi requires both orders.
    """
    pairs = itertools.pairwise(sorted(data.utt2spk.items()))
    for (previous_utterance, previous_speaker), (utterance, speaker) in pairs:
        if previous_speaker > speaker:
            return (
                f"{data.format_location('utt2spk', utterance)}: it sorts after "
                f"{previous_utterance}, but its "
                f"speaker {speaker} sorts before {previous_speaker}, and Kaldi requires both "
                "orders to agree. This happens when one speaker's id is a prefix of another's. "
                "Rename the utterances to <speaker>-<name>, with a hyphen, and give the speakers "
                "ids of equal length."
            )
    return None


def find_control_characters(data: DataDir) -> Iterator[str]:
    """Yield a message for each transcript with a control character, which Kaldi rejects."""
    for key, text in data.get_table("text").items():
        if match := re.search(_CONTROL_CHARACTER, text):
            yield (
                f"{data.format_location('text', key)}: Kaldi would reject the non-printable "
                f"character U+{ord(match[0]):04X}. Remove it, or give --non-print."
            )


def find_kaldi_incompatibilities(data: DataDir, check_speaker_order: bool = True) -> Iterator[str]:
    """Yield a message for each problem that pyaccent tolerates and Kaldi rejects."""
    for name in data.locations:
        path = data.path / name
        contents = path.read_bytes()
        for pattern, description in _KALDI_REJECTED_PATTERNS:
            if match := re.search(pattern, contents):
                line_number = contents.count(b"\n", 0, match.start()) + 1
                yield f"{path}:{line_number}: Kaldi would reject this file: it has {description}."
    for name in ("utt2spk", "spk2utt"):
        if name not in data.locations:
            yield f"{data.path / name} is missing, and Kaldi needs it."
    if "spk2utt" in data.locations:
        path = data.path / "spk2utt"
        stored_spk2utt = {speaker: line.split() for speaker, line in read_text_table(path).items()}
        if stored_spk2utt != data.get_spk2utt():
            yield f"{path} does not match utt2spk."
    if "spk2gender" in data.locations:
        missing_speakers = sorted(set(data.utt2spk.values()) - data.locations["spk2gender"].keys())
        if missing_speakers:
            yield (
                f"{data.path / 'spk2gender'}: Kaldi would reject this file: it has no line for "
                f"{format_truncated_list(missing_speakers)}. Add them, or rename the file to "
                f"{PARTIAL_GENDER_FILE}."
            )
    yield from find_unsorted_tables(data)
    if check_speaker_order and (conflict := find_speaker_order_conflict(data)):
        yield conflict


def find_unreadable_utterances(data: DataDir, jobs: Jobs = Jobs()) -> dict[str, str]:
    """Decode all the audio, and return a message for each utterance that fails, by its id."""
    results = jobs.map(_collect_audio_errors, list_recordings(data), "Reading the audio")
    return {utterance: message for errors in results for utterance, message in errors.items()}


def _collect_audio_errors(recording: Recording) -> dict[str, str]:
    return {
        utterance: str(result)
        for utterance, _, result in recording.read_utterances_or_errors()
        if isinstance(result, PyaccentError)
    }

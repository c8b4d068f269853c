"""Importer for broadcast news: audio and a transcript for each show, and a table of regions."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from pyaccent.corpora.broadcast_transcripts import (
    NONSPEECH_TABLE,
    REFERENCE_TABLE,
    AnnotatedSegment,
    exclude_overlaps,
    format_nonspeech,
    read_show_transcript,
)
from pyaccent.corpora.discovery import (
    build_audio_index,
    find_corpus_audio,
    find_corpus_files,
    find_table,
)
from pyaccent.corpora.entries import make_wav_rxfilename
from pyaccent.corpora.labels import parse_label
from pyaccent.corpora.spreadsheet import normalise_set_name, read_spreadsheet
from pyaccent.data.directory import DataDir, Table
from pyaccent.data.ids import escape_id, get_label_key, make_speaker_ids, merge_spellings
from pyaccent.data.recordings import MAX_OVERSHOOT_SECONDS
from pyaccent.data.splits import SET_NAMES
from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.io.audio import AUDIO_SUFFIXES, read_duration
from pyaccent.log import logger

# In order of preference, for a show that has several transcripts.
_TRANSCRIPT_SUFFIXES = (".stm", ".utf", ".sgml", ".sgm", ".txt")
_REGION_COLUMNS = {
    "show": ("show", "recording", "file", "filename"),
    "region": ("region", "accent"),
}
# A name such as spkr_1 or A does not identify a person across shows.
_ANONYMOUS_SPEAKER = re.compile(
    r"(spkr|speaker|spk|s|unknown|noname|male|female|[ab])?[\W_]*[0-9]*", re.IGNORECASE
)
_MIN_SEGMENT_SECONDS = 0.1


def read_shows(root: Path) -> DataDir:
    """Return the corpus below `root`, with an utterance for each usable segment of each show.

    A speaker id is <show>-<speaker>, and spk2person links a named person's ids across shows. An
    utterance id is <speaker id>-<start>-<end>, in centiseconds. Its accent is the show's region.
    """
    audio_paths = build_audio_index(find_corpus_audio(root), lambda path: _get_show_key(path.name))
    transcripts = _read_transcripts(root, audio_paths.keys())
    _report_unpaired_shows(audio_paths, transcripts.keys())
    region_rows = _read_regions(root)
    usable_segments = [
        (show, segment)
        for show in sorted(transcripts.keys() & audio_paths.keys())
        for segment in _select_usable_segments(transcripts[show], audio_paths[show])
    ]
    if not usable_segments:
        raise PyaccentError(
            f"{root} has no show with both audio and a transcript (SGML, UTF or STM) of its name. "
            "Check the path, and that the files' stems match."
        )
    speaker_ids = make_speaker_ids(f"{show}-{segment.speaker}" for show, segment in usable_segments)
    channels = {show: _list_channels(segments) for show, segments in transcripts.items()}

    tables: defaultdict[str, Table] = defaultdict(dict)
    locations: Table = {}  # by utterance, speaker and recording id
    accents: Table = {}
    for show, segment in usable_segments:
        speaker = speaker_ids[f"{show}-{segment.speaker}"]
        recording = escape_id(audio_paths[show].stem)
        utterance = f"{speaker}-{round(segment.start * 100):07}-{round(segment.end * 100):07}"
        segment_line = f"{recording} {segment.start:.3f} {segment.end:.3f}"
        if len(channels[show]) > 1:
            segment_line += f" {channels[show].index(segment.channel)}"
        tables["wav.scp"][recording] = make_wav_rxfilename(audio_paths[show], segment.location)
        tables["segments"][utterance] = segment_line
        tables["utt2spk"][utterance] = speaker
        tables["text"][utterance] = " ".join(segment.words)
        if segment.reference:
            tables[REFERENCE_TABLE][utterance] = segment.reference
        is_named = not _ANONYMOUS_SPEAKER.fullmatch(segment.speaker)
        tables["spk2person"][speaker] = (
            escape_id(segment.speaker.casefold()) if is_named else speaker
        )
        locations[utterance] = locations[speaker] = segment.location
        locations[recording] = str(audio_paths[show])
        if segment.gender:
            tables["spk2gender"][speaker] = segment.gender
        if region_rows is not None:
            if show not in region_rows:
                raise PyaccentError(
                    f"{root}: its table has no region for the show {show}. Add a row."
                )
            accents[utterance] = region_rows[show]["region"]
            if region_rows[show]["set"]:
                tables["spk2set"][speaker] = region_rows[show]["set"]
    for show in {show for show, _ in usable_segments}:
        if nonspeech := format_nonspeech(transcripts[show], channels[show]):
            tables[NONSPEECH_TABLE][escape_id(audio_paths[show].stem)] = nonspeech

    spellings = merge_spellings(accents.values())
    data = DataDir(dict(tables), {}, root, dict.fromkeys(tables, locations))
    return data.replace_accents(
        {utterance: spellings[region] for utterance, region in accents.items() if region}
    )


def _get_show_key(name: str) -> str:
    """Return the key that matches a show's audio file, transcript and row of regions.

    Hub4's 1996 names are padded with underscores in some files and not in others.
    """
    path = Path(name)
    stem = path.stem if path.suffix.lower() in AUDIO_SUFFIXES else path.name
    return get_label_key(stem).rstrip("_")


def _list_channels(segments: list[AnnotatedSegment]) -> list[str]:
    return sorted({segment.channel for segment in segments})


def _find_transcripts(root: Path) -> list[Path]:
    paths = find_corpus_files(root)
    return [
        path for suffix in _TRANSCRIPT_SUFFIXES for path in paths if path.suffix.lower() == suffix
    ]


def _read_transcripts(root: Path, audio_keys: Collection[str]) -> dict[str, list[AnnotatedSegment]]:
    """Return the segments of each show, by its key, from its transcript in the preferred format.

    An SGML or UTF file that names a show outside `audio_keys` is matched by its own stem.
    """
    transcripts: dict[str, list[AnnotatedSegment]] = {}
    transcript_paths: dict[str, Path] = {}
    for path in _find_transcripts(root):
        suffix = path.suffix.lower()
        segments_by_show = defaultdict(list)
        for segment in read_show_transcript(path):
            show = _get_show_key(segment.show)
            if show not in audio_keys and suffix != ".stm":
                show = _get_show_key(path.stem)
            segments_by_show[show].append(segment)
        for show, segments in segments_by_show.items():
            first_path = transcript_paths.setdefault(show, path)
            first_segments = transcripts.setdefault(show, segments)
            is_same_format = first_path.suffix.lower() == suffix
            if is_same_format and _strip_locations(first_segments) != _strip_locations(segments):
                raise PyaccentError(
                    f"{first_path} and {path} are different transcripts of the show {show}. Join "
                    "them, or remove one."
                )
    return transcripts


def _strip_locations(segments: list[AnnotatedSegment]) -> list[AnnotatedSegment]:
    """Return `segments` without their locations, to compare copies of a transcript."""
    return [replace(segment, location="") for segment in segments]


def _report_unpaired_shows(
    audio_paths: dict[str, Path], transcribed_shows: Collection[str]
) -> None:
    if without_transcript := sorted(audio_paths.keys() - transcribed_shows):
        logger.warning(
            "%d recordings have no transcript, and are left out: %s.",
            len(without_transcript),
            format_truncated_list([str(audio_paths[show]) for show in without_transcript]),
        )
    if without_audio := sorted(transcribed_shows - audio_paths.keys()):
        logger.warning(
            "%d transcribed shows have no audio: %s.",
            len(without_audio),
            format_truncated_list(without_audio),
        )


def _read_regions(root: Path) -> dict[str, dict[str, str]] | None:
    """Return the "region" and "set" of each show, by its key, or None if `root` has no table."""
    table_path = find_table(root, _REGION_COLUMNS)
    if table_path is None:
        return None
    rows_by_show: dict[str, dict[str, str]] = {}
    for location, row in read_spreadsheet(table_path, _REGION_COLUMNS, {"set": ("set", "split")}):
        show = _get_show_key(row["show"].replace("\\", "/"))
        if not show:
            raise PyaccentError(f"{location}: the row has no show. Fill it in, or remove the row.")
        values = {
            "region": parse_label(row["region"], location),
            "set": normalise_set_name(row["set"]),
        }
        if values["set"] not in (*SET_NAMES, ""):
            raise PyaccentError(
                f"{location}: expected train, dev or test and found '{row['set']}'. Correct the "
                "cell."
            )
        first_values = rows_by_show.setdefault(show, values)
        for column, first_value in first_values.items():
            if get_label_key(first_value) != get_label_key(values[column]):
                raise PyaccentError(
                    f"{location}: {row['show']} has another {column} above. Remove one row."
                )
    return rows_by_show


def _select_usable_segments(
    segments: list[AnnotatedSegment], audio_path: Path
) -> list[AnnotatedSegment]:
    """Return the `segments` that have the words of a single speaker and lie within the audio."""
    audio_seconds = read_duration(audio_path)
    candidates = []
    for channel in _list_channels(segments):
        candidates += exclude_overlaps(
            [segment for segment in segments if segment.channel == channel]
        )
    usable = []
    past_end = []
    for segment in candidates:
        is_too_short = segment.end - segment.start < _MIN_SEGMENT_SECONDS
        if not segment.words or segment.is_excluded or is_too_short:
            continue
        required_seconds = max(
            segment.start + _MIN_SEGMENT_SECONDS, segment.end - MAX_OVERSHOOT_SECONDS
        )
        if required_seconds > audio_seconds:
            past_end.append(segment)
        else:
            usable.append(segment)
    if past_end:
        logger.warning(
            "%s: this segment and %d more run past the end of %s, at %.1f s, and are left out. "
            "Check whether the audio file is truncated.",
            past_end[0].location,
            len(past_end) - 1,
            audio_path,
            audio_seconds,
        )
    return usable

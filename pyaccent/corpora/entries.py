"""The record that an importer returns for each recording, and its conversion to a DataDir."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pyaccent.data.directory import DataDir, Table
from pyaccent.data.ids import escape_id, get_label_key, make_speaker_ids, merge_spellings
from pyaccent.errors import PyaccentError, add_error_context, format_truncated_list
from pyaccent.io.streams import format_scp_location
from pyaccent.log import logger

_GENDER_CODES = {"m": "m", "male": "m", "man": "m", "f": "f", "female": "f", "woman": "f"}


@dataclass(frozen=True, slots=True)
class CorpusEntry:
    """One recording of a corpus, which is one utterance. An empty string means unknown."""

    location: str  # the "file:line" or path that lists the recording, for error messages
    path: Path  # the audio file
    accent: str
    speaker: str = ""
    text: str = ""
    gender: str = ""  # m or f
    fold: str = ""  # a number
    set_name: str = ""  # train, dev or test
    region: str = ""  # only if it is more specific than the accent
    utterance_id: str = ""  # the corpus's own id, only if it starts with the speaker id


def parse_gender(word: str) -> str:
    """Return "m", "f", or "" if unknown. Common Voice writes male_masculine and female_feminine."""
    return _GENDER_CODES.get(word.strip().lower().partition("_")[0], "")


def build_data_dir(entries: Sequence[CorpusEntry], source: Path) -> DataDir:
    """Return the data directory of `entries`, which were read from the corpus at `source`.

    An utterance id is <speaker>-<file stem>, or just <speaker> if the speaker's only file has the
    speaker's name. An entry without a speaker is its own speaker.
    """
    entries_by_path = _deduplicate_entries(entries)
    entries = list(entries_by_path.values())
    file_names = _make_distinct_names(entries)
    speakers = [entry.speaker or name for entry, name in zip(entries, file_names, strict=True)]
    speaker_ids = make_speaker_ids(speakers)
    recording_counts = Counter(speakers)
    tables: dict[str, Table] = {"utt2spk": {}, "wav.scp": {}}
    locations: Table = {}  # by utterance id and by speaker id
    accents: Table = {}
    for entry, path, file_name, speaker in zip(
        entries, entries_by_path, file_names, speakers, strict=True
    ):
        speaker_id = speaker_ids[speaker]
        if entry.utterance_id:
            utterance = entry.utterance_id
        elif file_name == speaker and recording_counts[speaker] == 1:
            utterance = speaker_id
        else:
            utterance = f"{speaker_id}-{escape_id(file_name)}"
        tables["utt2spk"][utterance] = speaker_id
        tables["wav.scp"][utterance] = make_wav_rxfilename(path, entry.location)
        locations[utterance] = locations[speaker_id] = entry.location
        if entry.accent.strip():
            accents[utterance] = entry.accent
        if entry.text.strip():
            tables.setdefault("text", {})[utterance] = " ".join(entry.text.split())
        if entry.region:
            tables.setdefault("spk2region", {})[speaker_id] = escape_id(entry.region)
        for unit, value in (("fold", entry.fold), ("set", entry.set_name)):
            if not value:
                continue
            first_value = tables.setdefault(f"spk2{unit}", {}).setdefault(speaker_id, value)
            if first_value != value:
                raise PyaccentError(
                    f"{entry.location}: the speaker {speaker} is in {unit}s {first_value} and "
                    f"{value}, which would inflate accuracy. Put each speaker in one {unit}, or "
                    "remove the column."
                )
    # Kaldi's tools drop every utterance that `text` lacks.
    if 0 < len(tables.get("text", ())) < len(entries):
        tables["partial_text"] = tables.pop("text")
    if genders := _collect_genders(entries, [speaker_ids[speaker] for speaker in speakers]):
        tables["spk2gender"] = genders
    spellings = merge_spellings(accents.values())
    data = DataDir(tables, {}, source, dict.fromkeys(tables, locations))
    return data.replace_accents(
        {utterance: spellings[label] for utterance, label in accents.items()}
    )


def _collect_genders(entries: Sequence[CorpusEntry], speakers: Sequence[str]) -> Table:
    """Return the gender of each speaker for whom `entries` give exactly one."""
    genders: Table = {}
    conflict_locations: Table = {}
    for entry, speaker in zip(entries, speakers, strict=True):
        if entry.gender and genders.setdefault(speaker, entry.gender) != entry.gender:
            conflict_locations.setdefault(speaker, entry.location)
    if conflict_locations:
        logger.warning(
            "%d speakers are listed with two genders, so theirs is unknown: %s.",
            len(conflict_locations),
            format_truncated_list(list(conflict_locations.values()), 3),
        )
    return {
        speaker: gender for speaker, gender in genders.items() if speaker not in conflict_locations
    }


def _deduplicate_entries(entries: Sequence[CorpusEntry]) -> dict[str, CorpusEntry]:
    """Return the first entry of each absolute path. Duplicates must agree on accent and speaker."""
    entries_by_path: dict[str, CorpusEntry] = {}
    for entry in entries:
        first = entries_by_path.setdefault(os.path.abspath(entry.path), entry)
        if first is entry:
            continue
        if (
            get_label_key(first.accent) != get_label_key(entry.accent)
            or first.speaker != entry.speaker
        ):
            raise PyaccentError(
                f"{entry.location}: {entry.path} is also at {first.location}, with another accent "
                "or speaker. Remove one of them."
            )
        logger.warning("%s repeats %s, and counts once.", entry.location, first.location)
    return entries_by_path


def _make_distinct_names(entries: Sequence[CorpusEntry]) -> list[str]:
    """Return each file's stem, or its relative path if its speaker has that stem twice."""
    stems = [entry.path.stem for entry in entries]
    if len(set(stems)) == len(stems):
        return stems
    keys = [(entry.speaker or stem, stem) for entry, stem in zip(entries, stems, strict=True)]
    key_counts = Counter(keys)
    root = os.path.commonpath([os.path.abspath(entry.path.parent) for entry in entries])
    return [
        entry.path.stem if key_counts[key] == 1 else os.path.relpath(entry.path, root)
        for key, entry in zip(keys, entries, strict=True)
    ]


def make_wav_rxfilename(path: Path | str, location: str) -> str:
    """Return the absolute `path` as a value of wav.scp. Errors are prefixed with `location`."""
    with add_error_context(location):
        return format_scp_location(os.path.abspath(path))

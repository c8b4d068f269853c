"""A Kaldi data directory: text tables keyed by utterance, speaker or recording id."""

from __future__ import annotations

import functools
import re
import sys
from array import array
from collections import ChainMap, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, cast

from pyaccent.data.ids import escape_id, merge_spellings, unescape_id
from pyaccent.errors import PyaccentError
from pyaccent.io.streams import open_file
from pyaccent.io.text import iter_keyed_lines, read_json, write_json, write_text_table

KeyKind = Literal["utterance", "speaker", "recording"]
Table = dict[str, str]  # the first field of each line -> the rest of the line

_TABLE_NAME_PATTERNS: dict[KeyKind, str] = {
    "utterance": r"utt2\w+|text|partial_text|segments|feats\.scp|vad\.scp",
    "speaker": r"spk2\w+|partial_spk2gender|cmvn\.scp",
    "recording": r"reco2\w+|wav\.scp",
}
# Kaldi's validate_data_dir.sh rejects a spk2gender that lacks a speaker, and its fix_data_dir.sh
# drops that speaker. So an incomplete spk2gender is stored under this name.
PARTIAL_GENDER_FILE = "partial_spk2gender"
_TABLES_KEPT_IF_PARTIAL = ("spk2gender", "text", "partial_text", "utt2ref", "reco2nonspeech")
# corpus.json describes the source of the speech, and frontend.json the feature options.
_METADATA_NAMES = ("corpus", "frontend")


def get_key_kind(table_name: str) -> KeyKind | None:
    """Return what the file `table_name` is keyed by, or None if it is not a known table."""
    for kind, pattern in _TABLE_NAME_PATTERNS.items():
        if re.fullmatch(pattern, table_name):
            return kind
    return None


def is_data_dir(path: Path) -> bool:
    return (path / "wav.scp").is_file() or (path / "feats.scp").is_file()


class _KeyLocations(Mapping[str, str]):
    """Maps each key of a table to its "file:line", and iterates in file order.

    The strings are built on demand: few are needed, and they would take more memory than the table.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._keys: list[str] = []
        self._line_numbers = array("q")
        self._line_numbers_by_key: dict[str, int] = {}  # filled by the first lookup

    def add_key(self, key: str, location: str) -> None:
        self._keys.append(key)
        self._line_numbers.append(int(location.rpartition(":")[2]))

    def __getitem__(self, key: str) -> str:
        indexed_count = len(self._line_numbers_by_key)
        if indexed_count < len(self):
            self._line_numbers_by_key |= zip(
                self._keys[indexed_count:], self._line_numbers[indexed_count:], strict=True
            )
        return f"{self._path}:{self._line_numbers_by_key[key]}"

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


@dataclass(frozen=True)
class DataDir:
    """The contents of a data directory.

    `tables` is keyed by file name. It always has utt2spk, and never spk2utt, which is derived from
    it. Its spk2gender holds all known genders, including those stored in partial_spk2gender.
    `metadata` holds the JSON files by stem: "corpus" and "frontend".
    `locations[table name][key]` is the "file:line" that an entry was read from.
    """

    tables: dict[str, Table]
    metadata: dict[str, Any] = field(default_factory=dict)
    path: Path = Path()
    locations: Mapping[str, Mapping[str, str]] = field(default_factory=dict)

    @property
    def utt2spk(self) -> Table:
        """The speaker id of each utterance id."""
        return self.tables["utt2spk"]

    def get_table(self, name: str) -> Table:
        """Return the table `name`, or an empty one if the directory lacks it."""
        return self.tables.get(name, {})

    def format_location(self, table_name: str, key: str) -> str:
        """Return "file:line: key" for an error message, or "file: key" if the line is unknown."""
        is_absent_gender = table_name == "spk2gender" and key not in self.locations.get(
            table_name, {}
        )
        if is_absent_gender and key in self.locations.get(PARTIAL_GENDER_FILE, {}):
            table_name = PARTIAL_GENDER_FILE
        location = self.locations.get(table_name, {}).get(key, self.path / table_name)
        return f"{location}: {key}"

    def get_recording_id(self, utterance: str) -> str:
        """Return the wav.scp key of `utterance`: from `segments`, or else the utterance id."""
        fields = self.get_table("segments").get(utterance, "").split()
        return fields[0] if fields else utterance

    def get_spk2utt(self) -> dict[str, list[str]]:
        """Return the sorted utterance ids of each speaker."""
        spk2utt = defaultdict(list)
        for utterance in sorted(self.utt2spk):
            spk2utt[self.utt2spk[utterance]].append(utterance)
        return dict(spk2utt)

    def get_accents(self) -> Table:
        """Return the unescaped accent of each labelled utterance, from utt2lang or else spk2lang.

        Equivalent spellings of an accent are merged.
        """
        utt2lang = self.get_table("utt2lang")
        spk2lang = self.get_table("spk2lang")
        unescape_label = functools.cache(unescape_id)
        labels = {}
        for utterance in sorted(self.utt2spk):
            if escaped_label := utt2lang.get(utterance) or spk2lang.get(self.utt2spk[utterance]):
                labels[utterance] = unescape_label(escaped_label)
        spellings = merge_spellings(labels.values())
        return {utterance: spellings[label] for utterance, label in labels.items()}

    def get_regions(self) -> Table:
        """Return the region of each labelled utterance: from spk2region, or else its accent.

        Recognisers are adapted, and their errors reported, by region.
        """
        spk2region = self.tables.get("spk2region")
        if spk2region is None:
            return self.get_accents()
        return {
            utterance: unescape_id(spk2region[speaker])
            for utterance, speaker in sorted(self.utt2spk.items())
            if spk2region.get(speaker)
        }

    def replace_accents(self, accents: Table) -> DataDir:
        """Return a copy whose labels are `accents`, the unescaped accent of each utterance.

        Kaldi's fix_data_dir.sh drops the utterances that utt2lang lacks, so labels that cover only
        some utterances are stored in spk2lang.
        """
        tables = self.drop_tables(("utt2lang", "spk2lang")).tables
        escape_label = functools.cache(escape_id)
        if len(accents) == len(self.utt2spk):
            tables["utt2lang"] = {
                utterance: escape_label(label) for utterance, label in accents.items()
            }
        elif accents:
            spk2lang: Table = {}
            for utterance, label in accents.items():
                speaker = self.utt2spk[utterance]
                first_label = spk2lang.setdefault(speaker, escape_label(label))
                if first_label != escape_label(label):
                    raise PyaccentError(
                        f"the speaker {unescape_id(speaker)} is both {unescape_id(first_label)} "
                        "and "
                        f"{label}, and some utterances have no accent. Give each speaker one "
                        "accent, or label every utterance."
                    )
            tables["spk2lang"] = spk2lang
        return replace(self, tables=tables)

    def drop_tables(self, names: Collection[str]) -> DataDir:
        """Return a copy without the tables `names`."""
        tables = {name: table for name, table in self.tables.items() if name not in names}
        return replace(self, tables=tables)

    def collect_keys(self, utterances: Iterable[str]) -> dict[KeyKind, set[str]]:
        """Return the utterance, speaker and recording ids that belong to `utterances`."""
        selected = set(utterances)
        return {
            "utterance": selected,
            "speaker": {self.utt2spk[utterance] for utterance in selected},
            "recording": set(map(self.get_recording_id, selected)),
        }

    def select_utterances(self, utterances: Iterable[str]) -> DataDir:
        """Return a sorted copy with only `utterances`, their speakers and their recordings."""
        keys = self.collect_keys(utterances)
        tables = {}
        for name, table in self.tables.items():
            if kind := get_key_kind(name):
                tables[name] = {key: table[key] for key in sorted(keys[kind]) if key in table}
        return replace(self, tables=tables)

    def write(self, path: Path) -> None:
        """Write the tables, spk2utt and the metadata into the existing directory `path`."""
        spk2utt = {
            speaker: " ".join(utterances) for speaker, utterances in self.get_spk2utt().items()
        }
        tables = {**self.tables, "spk2utt": spk2utt}
        has_all_genders = self.get_table("spk2gender").keys() >= spk2utt.keys()
        if not has_all_genders:
            genders = tables.pop("spk2gender", None)
            if genders:
                tables[PARTIAL_GENDER_FILE] = genders
        for name, table in tables.items():
            write_text_table(path / name, table)
        for name, contents in self.metadata.items():
            write_json(path / f"{name}.json", contents)


def load_tables(path: Path) -> tuple[DataDir, list[str]]:
    """Read the data directory `path` without checking that its tables agree.

    Return it, and a message for each duplicate line. A missing utt2spk is derived from spk2utt,
    or else each utterance is its own speaker.
    """
    if not is_data_dir(path):
        raise PyaccentError(f"{path} is not a data directory: it has no wav.scp or feats.scp.")
    return read_tables(path)


def read_tables(path: Path) -> tuple[DataDir, list[str]]:
    """Like `load_tables`, for a directory that need not have audio or features."""
    tables: dict[str, Table] = {}
    locations: dict[str, _KeyLocations] = {}
    duplicates = []
    for table_path in sorted(path.iterdir()):
        name = table_path.name
        if get_key_kind(name) and table_path.is_file():
            tables[name], locations[name], table_duplicates = _read_table(table_path)
            duplicates += table_duplicates
    if PARTIAL_GENDER_FILE in tables:
        tables["spk2gender"] = tables.pop(PARTIAL_GENDER_FILE) | tables.get("spk2gender", {})
    spk2utt = tables.pop("spk2utt", None)
    if "utt2spk" not in tables and spk2utt:
        tables["utt2spk"] = {
            utterance: speaker for speaker, line in spk2utt.items() for utterance in line.split()
        }
    elif "utt2spk" not in tables:
        utterances = tables.get("segments") or tables.get("wav.scp") or tables.get("feats.scp", {})
        tables["utt2spk"] = {utterance: utterance for utterance in utterances}
    metadata = {
        name: read_json(path / f"{name}.json")
        for name in _METADATA_NAMES
        if (path / f"{name}.json").exists()
    }
    return DataDir(tables, metadata, path, locations), duplicates


def _read_table(path: Path) -> tuple[Table, _KeyLocations, list[str]]:
    """Return a table, the locations of its keys, and a message for each duplicate line."""
    table: Table = {}
    locations = _KeyLocations(path)
    duplicates = []
    # Interning saves memory: tables share their keys, and utt2* tables repeat their values.
    has_repeated_values = path.name.startswith("utt2")
    with open_file(path) as stream:
        for location, key, value in iter_keyed_lines(stream, path):
            if key not in table:
                key = sys.intern(key)
                table[key] = sys.intern(value) if has_repeated_values else value
                locations.add_key(key, location)
            elif table[key] != value:
                raise PyaccentError(
                    f"{location}: {key}: this key is also at {locations[key]}, with another value. "
                    "Remove or rename one of them."
                )
            else:
                duplicates.append(f"{location}: {key}: this line repeats {locations[key]}.")
    return table, locations, duplicates


def merge_data_dirs(parts: Sequence[DataDir]) -> DataDir:
    """Return the union of `parts`, with the tables and metadata that all of them share.

    Accents, genders and transcripts are kept even if only some parts have them.
    """
    frontends = [part.metadata.get("frontend") for part in parts]
    table_names = set.intersection(*(set(part.tables) for part in parts))
    if "feats.scp" in table_names and any(frontend != frontends[0] for frontend in frontends):
        raise PyaccentError(
            "the directories' features were made in different ways (see frontend.json). "
            "Combine the directories first, and then extract the features."
        )
    if any("segments" in part.tables for part in parts):
        parts = [_add_default_segments(part) for part in parts]
        table_names.add("segments")
    for name in _TABLES_KEPT_IF_PARTIAL:
        if any(name in part.tables for part in parts):
            table_names.add(name)

    tables: dict[str, Table] = {name: {} for name in table_names}
    for part in parts:
        for name, table in tables.items():
            for key, value in part.get_table(name).items():
                if table.setdefault(key, value) != value:
                    raise PyaccentError(
                        f"{part.format_location(name, key)}: an earlier directory has this key "
                        "with another "
                        "value. Give each directory's ids a distinct prefix."
                    )
    if "text" in tables and not all("text" in part.tables for part in parts):
        tables["partial_text"] = tables.get("partial_text", {}) | tables.pop("text")

    locations = {
        name: ChainMap[str, str](*(cast(Table, part.locations.get(name, {})) for part in parts))
        for name in table_names
    }
    metadata = {
        name: contents
        for name, contents in parts[0].metadata.items()
        if all(part.metadata.get(name) == contents for part in parts)
    }
    accents = {
        utterance: label for part in parts for utterance, label in part.get_accents().items()
    }
    return DataDir(tables, metadata, parts[0].path, locations).replace_accents(accents)


def _add_default_segments(data: DataDir) -> DataDir:
    """Return `data` with a `segments` table. If it has none, each recording is one segment."""
    segments = {utterance: f"{utterance} 0 -1" for utterance in data.utt2spk}
    return replace(data, tables={"segments": segments, **data.tables})

"""Importer for a Kaldi data directory, or a directory of train/, test/ and optionally dev/."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from pyaccent.corpora.entries import parse_gender
from pyaccent.corpora.labels import is_missing_label
from pyaccent.data.directory import DataDir, Table, is_data_dir, merge_data_dirs
from pyaccent.data.splits import SET_NAMES
from pyaccent.data.validation import read_data_dir
from pyaccent.errors import PyaccentError, format_truncated_list


def read_data_dirs(root: Path) -> DataDir:
    """Return the corpus in `root`, with genders as m or f, and without labels such as "unknown"."""
    has_set_directories = not is_data_dir(root) and is_data_dir(root / "train")
    data = _read_set_directories(root) if has_set_directories else _read_single_directory(root)
    if "spk2gender" in data.tables:
        genders = {
            speaker: parse_gender(word) for speaker, word in data.tables["spk2gender"].items()
        }
        data.tables["spk2gender"] = {speaker: code for speaker, code in genders.items() if code}
    accents = data.get_accents()
    known_accents = {
        utterance: label for utterance, label in accents.items() if not is_missing_label(label)
    }
    return data if known_accents == accents else data.replace_accents(known_accents)


def _read_single_directory(path: Path) -> DataDir:
    data = read_data_dir(path)
    # With only one set, the directory is a subset of a larger corpus, and must be split again.
    if len(set(data.get_table("spk2set").values())) == 1:
        data.tables.pop("spk2set")
        data.tables.pop("spk2fold", None)
    return data


def _read_set_directories(root: Path) -> DataDir:
    """Return the union of train/, dev/ and test/ in `root`, with a spk2set that records them."""
    parts = {name: read_data_dir(root / name) for name in SET_NAMES if (root / name).is_dir()}
    spk2set: Table = {}
    for set_name, part in parts.items():
        common_speakers = sorted(spk2set.keys() & set(part.utt2spk.values()))
        if common_speakers:
            other_directory = root / spk2set[common_speakers[0]]
            raise PyaccentError(
                f"{part.path} shares speakers with {other_directory}: "
                f"{format_truncated_list(common_speakers)}. "
                "That would inflate accuracy. Remove them from one set, or join the sets with "
                "utils/combine_data_dirs.sh and give the result, which is then split by speaker."
            )
        spk2set |= dict.fromkeys(part.utt2spk.values(), set_name)
    data = merge_data_dirs(list(parts.values()))
    return replace(data, tables={**data.tables, "spk2set": spk2set}, path=root)

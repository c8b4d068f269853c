"""Split speakers into train, dev and test sets (spk2set) and cross-validation folds (spk2fold)."""

from __future__ import annotations

import itertools
from collections import Counter, defaultdict
from dataclasses import replace
from typing import Annotated, Literal

import numpy as np

from pyaccent.data.directory import DataDir, Table
from pyaccent.errors import PyaccentError, UsageError, format_truncated_list
from pyaccent.log import logger

SetName = Literal["train", "dev", "test"]
FoldOption = Annotated[int, "the test fold, with the next as dev; 0 is the corpus's fixed split"]
SpeakerGroup = list[str]  # speakers who must be in the same set and fold

SET_NAMES: tuple[SetName, ...] = ("train", "dev", "test")
HELD_OUT_FRACTION = 0.15  # of each accent's speakers, for dev and again for test
NUM_FOLDS = 5

_MAX_FOLD_DIGITS = 9
_MAX_LISTED_FOLDS = 20


def assign_sets_and_folds(data: DataDir, seed: int, by_recording: bool = False) -> DataDir:
    """Return `data` with a spk2set and a spk2fold, each stratified by accent.

    The corpus's own sets and folds are kept, and a missing dev or test set is drawn from train.
    Speakers who share a utt2uniq id, or a recording if `by_recording`, are never separated.
    """
    groups = _group_linked_speakers(data, by_recording)
    strata = _stratify_by_accent(data, groups, seed)
    spk2fold = renumber_folds_from_one(_read_assignments(data, "spk2fold", groups))
    spk2set = _read_assignments(data, "spk2set", groups)
    if spk2fold and not spk2set:
        spk2set = assign_sets_by_fold(spk2fold, min(map(int, spk2fold.values())))
    if not spk2fold:
        # The round robin continues from one accent to the next, so that the folds are even.
        for index, group in enumerate(itertools.chain(*strata)):
            spk2fold |= dict.fromkeys(group, str(index % NUM_FOLDS + 1))
    missing_sets = [name for name in ("dev", "test") if name not in spk2set.values()]
    for stratum in strata:
        train_groups = [group for group in stratum if spk2set.get(group[0], "train") == "train"]
        spk2set |= {speaker: "train" for group in train_groups for speaker in group}
        held_out_count = max(1, round(HELD_OUT_FRACTION * len(train_groups)))
        for name in missing_sets:
            # At least one group of each accent stays in train.
            for _ in range(min(held_out_count, len(train_groups) - 1)):
                spk2set |= dict.fromkeys(train_groups.pop(), name)
    return replace(data, tables={**data.tables, "spk2fold": spk2fold, "spk2set": spk2set})


def get_speaker_folds(data: DataDir) -> dict[str, int]:
    """Return each speaker's fold number: from spk2fold, or else assigned with seed 0."""
    spk2fold = data.get_table("spk2fold") or assign_sets_and_folds(data, seed=0).tables["spk2fold"]
    return {speaker: int(spk2fold[speaker]) for speaker in data.utt2spk.values()}


def _group_linked_speakers(data: DataDir, by_recording: bool) -> list[SpeakerGroup]:
    """Return the connected components of speakers who share a recording, or a utt2uniq id.

    This is union-find with path halving.
    """
    parents = {speaker: speaker for speaker in sorted(data.utt2spk.values())}

    def find_root(speaker: str) -> str:
        while parents[speaker] != speaker:
            parents[speaker] = parents[parents[speaker]]
            speaker = parents[speaker]
        return speaker

    if by_recording:
        source_ids = {utterance: data.get_recording_id(utterance) for utterance in data.utt2spk}
    else:
        source_ids = data.get_table("utt2uniq")
    first_speakers: Table = {}  # by source id
    for utterance, speaker in sorted(data.utt2spk.items()):
        source_id = source_ids.get(utterance, utterance)
        first_speaker = first_speakers.setdefault(source_id, speaker)
        parents[find_root(speaker)] = find_root(first_speaker)
    groups = defaultdict(list)
    for speaker in parents:
        groups[find_root(speaker)].append(speaker)
    return list(groups.values())


def _stratify_by_accent(
    data: DataDir, groups: list[SpeakerGroup], seed: int
) -> list[list[SpeakerGroup]]:
    """Return a shuffled list of groups for each accent. A group has its most frequent accent."""
    accents = data.get_accents()
    spk2utt = data.get_spk2utt()
    groups_by_accent = defaultdict(list)
    for group in groups:
        accent_counts = Counter(
            accents.get(utterance, "") for speaker in group for utterance in spk2utt[speaker]
        )
        majority_accent, _ = accent_counts.most_common(1)[0]
        groups_by_accent[majority_accent].append(group)
    rng = np.random.default_rng(seed)
    return [
        [stratum[index] for index in rng.permutation(len(stratum))]
        for _, stratum in sorted(groups_by_accent.items())
    ]


def _read_assignments(data: DataDir, table_name: str, groups: list[SpeakerGroup]) -> Table:
    """Return the corpus's own spk2fold or spk2set after validating it, or {} if it has none."""
    table = data.get_table(table_name)
    if not table:
        return {}
    is_set_table = table_name == "spk2set"
    for group in groups:
        for speaker in group:
            value = table.get(speaker, "")
            is_valid = value in SET_NAMES if is_set_table else _is_fold_number(value)
            if not is_valid:
                expected = "train, dev or test" if is_set_table else "a fold number"
                raise PyaccentError(
                    f"{data.format_location(table_name, speaker)}: expected {expected} and found "
                    f"'{value}'. "
                    "Give one for every speaker, or for none."
                )
        if len({table[speaker] for speaker in group}) > 1:
            unit = table_name.removeprefix("spk2")
            raise PyaccentError(
                f"{data.path}: utt2uniq links the speakers {format_truncated_list(group)}, but "
                "they are in "
                f"different {unit}s. Put all copies of a recording in one {unit}."
            )
    return {speaker: table[speaker] for group in groups for speaker in group}


def _is_fold_number(value: str) -> bool:
    return value.isdecimal() and len(value) <= _MAX_FOLD_DIGITS


def renumber_folds_from_one(spk2fold: Table) -> Table:
    """Return `spk2fold`, plus 1 if it counts from 0, since `--fold 0` means the fixed split."""
    offset = int(0 in map(int, spk2fold.values()))
    if offset:
        logger.info("The corpus counts its folds from 0, so its fold N is --fold N+1 here.")
    return {speaker: str(int(fold) + offset) for speaker, fold in spk2fold.items()}


def assign_sets_by_fold(spk2fold: Table, test_fold: int) -> Table:
    """Return a spk2set with `test_fold` as test, the next fold (cyclically) as dev, and train."""
    folds = sorted(set(map(int, spk2fold.values())))
    if len(folds) < len(SET_NAMES):
        raise PyaccentError(
            f"the corpus has {len(folds)} folds, and needs at least 3. Assign its speakers to "
            "more folds."
        )
    if test_fold not in folds:
        choices = format_truncated_list([str(fold) for fold in folds], _MAX_LISTED_FOLDS)
        raise UsageError(f"there is no fold {test_fold}. Set --fold to one of {choices}.")
    dev_fold = folds[(folds.index(test_fold) + 1) % len(folds)]
    set_names = {test_fold: "test", dev_fold: "dev"}
    return {speaker: set_names.get(int(fold), "train") for speaker, fold in spk2fold.items()}


def select_set_speakers(spk2set: Table, spk2person: Table, set_name: SetName) -> set[str]:
    """Return the speakers of `set_name`, except people who also speak in a set that has priority.

    One person may speak in many shows, with a speaker id for each, which `spk2person` links. Test
    has priority over dev, and dev over train.
    """
    priority_sets = SET_NAMES[SET_NAMES.index(set_name) + 1 :]
    excluded_people = {
        person for speaker, person in spk2person.items() if spk2set.get(speaker) in priority_sets
    }
    return {
        speaker
        for speaker, speaker_set in spk2set.items()
        if speaker_set == set_name and spk2person.get(speaker) not in excluded_people
    }


def select_dev_speakers(data: DataDir, fraction: float, seed: int, by_recording: bool) -> set[str]:
    """Return about `fraction` of each accent's speakers, and at least one if it has several."""
    groups = _group_linked_speakers(data, by_recording)
    return {
        speaker
        for stratum in _stratify_by_accent(data, groups, seed)
        for group in stratum[: min(len(stratum) - 1, max(1, round(fraction * len(stratum))))]
        for speaker in group
    }

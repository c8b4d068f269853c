"""Copy part of a data directory, like Kaldi's utils/subset_data_dir.sh."""

from __future__ import annotations

from collections.abc import Container, Mapping
from pathlib import Path
from typing import Annotated

import numpy as np

from pyaccent.data.directory import DataDir
from pyaccent.data.recordings import list_recordings
from pyaccent.data.validation import read_data_dir
from pyaccent.errors import PyaccentError, UsageError, format_truncated_list
from pyaccent.frontend.features import Features
from pyaccent.io.text import read_text_table
from pyaccent.options import format_flag
from pyaccent.runtime.step import uncached_step


@uncached_step
def subset_data_dir(
    data_dir: Annotated[Path, "the source data directory"],
    count: Annotated[int | None, "the number of utterances to keep; by default, evenly spaced"],
    out_dir: Annotated[Path, "the data directory to write"],
    *,
    shortest: Annotated[bool, "keep the <count> shortest utterances"] = False,
    first: Annotated[bool, "keep the first <count> utterances"] = False,
    last: Annotated[bool, "keep the last <count> utterances"] = False,
    per_spk: Annotated[bool, "keep up to <count> utterances of each speaker"] = False,
    speakers: Annotated[bool, "keep random speakers, until there are <count> utterances"] = False,
    utt_list: Annotated[str, "a file whose lines start with the utterance ids to keep"] = "",
    spk_list: Annotated[str, "a file whose lines start with the speaker ids to keep"] = "",
    num_utts: Annotated[int, "keep this many utterances, drawn at random"] = 0,
    num_speakers: Annotated[int, "keep this many speakers, drawn at random"] = 0,
    seed: Annotated[int, "random seed for --speakers, --num-utts and --num-speakers"] = 0,
) -> None:
    """Copy a subset of a data directory's utterances or speakers.

    It takes the arguments of Kaldi's script, and selects the same utterances, except at random.
    """
    switches = {
        "shortest": shortest,
        "first": first,
        "last": last,
        "per_spk": per_spk,
        "speakers": speakers,
    }
    rules = [name for name, is_set in switches.items() if is_set]
    if len(rules) > 1 or (rules and count is None):
        flags = ", ".join(map(format_flag, switches))
        raise UsageError(f"give at most one of {flags}, with: <data-dir> <count> <out-dir>")
    if sum(map(bool, (count is not None, utt_list, spk_list, num_utts, num_speakers))) != 1:
        raise UsageError(
            "give one of --utt-list, --spk-list, --num-utts and --num-speakers, or a <count> "
            "between the directories."
        )
    data = read_data_dir(data_dir)
    rng = np.random.default_rng(abs(seed))
    if count is not None:
        data.select_utterances(_select_by_rule(data, count, "".join(rules), rng)).write(out_dir)
        return
    if spk_list or num_speakers:
        groups = data.get_spk2utt()
    else:
        groups = {utterance: [utterance] for utterance in sorted(data.utt2spk)}
    if list_path := utt_list or spk_list:
        selected_keys = _read_key_list(Path(list_path), groups, data_dir)
    else:
        group_count = num_utts or num_speakers
        _require_count(group_count, len(groups), "--num-utts" if num_utts else "--num-speakers")
        selected_keys = rng.permutation(list(groups))[:group_count].tolist()
    utterances = (utterance for key in selected_keys for utterance in groups[key])
    data.select_utterances(utterances).write(out_dir)


def _require_count(count: int, available_count: int, argument_name: str) -> None:
    if not 0 < count <= available_count:
        raise UsageError(
            f"cannot draw {count} out of {available_count}. Set {argument_name} from 1 to "
            f"{available_count}."
        )


def _read_key_list(path: Path, valid_keys: Container[str], data_dir: Path) -> list[str]:
    keys = list(read_text_table(path))
    if unknown_keys := [key for key in keys if key not in valid_keys]:
        raise PyaccentError(
            f"{path}: {data_dir} has no {format_truncated_list(unknown_keys)}. Correct the list."
        )
    if not keys:
        raise PyaccentError(f"{path} is empty. List the ids to keep, one per line.")
    return keys


def _select_by_rule(data: DataDir, count: int, rule: str, rng: np.random.Generator) -> list[str]:
    """Return the utterances that Kaldi's script selects. `rule` names its option, or is empty."""
    utterances = sorted(data.utt2spk)
    _require_count(count, len(utterances), "<count>")
    if rule == "shortest":
        return sorted(utterances, key=_measure_lengths(data).__getitem__)[:count]
    if rule == "first":
        return utterances[:count]
    if rule == "last":
        return utterances[-count:]
    spk2utt = data.get_spk2utt()
    selected: list[str] = []
    if rule == "per_spk":
        for keys in spk2utt.values():
            selected += keys[:: max(1, len(keys) // count)][:count]
    elif rule == "speakers":
        for speaker in rng.permutation(list(spk2utt)).tolist():
            if len(selected) < count:
                selected += spk2utt[speaker]
    else:
        selected = _select_evenly(utterances, count)
    return selected


def _select_evenly(keys: list[str], count: int) -> list[str]:
    """Return `count` of `keys`, by halving both as Kaldi's subset_scp.pl does."""
    if count in (0, len(keys)):
        return keys[:count]
    middle = len(keys) // 2
    first_half = _select_evenly(keys[:middle], count // 2)
    return first_half + _select_evenly(keys[middle:], count - count // 2)


def _measure_lengths(data: DataDir) -> Mapping[str, float]:
    """Return each utterance's number of frames or, if `data` has no features, its duration."""
    if "feats.scp" in data.tables:
        features = Features.from_data_dir(data, "steps/make_asr_feats.sh")
        return {utterance.key: utterance.frame_count for utterance in features.utterances}
    return {
        key: audio.seconds
        for recording in list_recordings(data)
        for key, audio in recording.open_utterances()
    }

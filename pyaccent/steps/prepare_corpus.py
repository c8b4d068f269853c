"""Import a corpus as a data directory, with a set and a fold for each speaker."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np

from pyaccent.corpora.registry import CorpusKindOption, get_importer, read_corpus
from pyaccent.data.directory import DataDir, Table
from pyaccent.data.sox_pipes import add_sox_pipes
from pyaccent.data.splits import SET_NAMES, assign_sets_and_folds
from pyaccent.errors import PyaccentError, UsageError, format_truncated_list
from pyaccent.io.audio import MAX_RATE
from pyaccent.log import logger
from pyaccent.options import require_between
from pyaccent.runtime.step import uncached_step

_MAX_LISTED_ACCENTS = 12
_MIN_SOX_RATE_HZ = 1000


@dataclass(frozen=True)
class CorpusOptions:
    corpus: CorpusKindOption = "auto"
    min_speakers: Annotated[
        int, "exclude accents that have fewer speakers; 0 means the corpus kind's default"
    ] = 0
    max_speakers: Annotated[int, "keep this many random speakers of each accent; 0 means all"] = 0
    max_utterances: Annotated[int, "keep this many random utterances of each speaker; 0: all"] = 0
    split_seed: Annotated[int, "random seed for that sampling, and for the sets and folds"] = 0

    def __post_init__(self) -> None:
        require_between(
            self, 0, 2**31, "min_speakers", "max_speakers", "max_utterances", "split_seed"
        )


@uncached_step
def prepare_corpus(
    source: Annotated[Path, "the corpus: its directory, or its CSV or TSV table"],
    out_dir: Annotated[Path, "the data directory to write"],
    options: CorpusOptions,
    *,
    sox_pipes: Annotated[bool, "write sox commands in wav.scp, for Kaldi's programs"] = False,
    sox_rate: Annotated[int, "sample rate in Hz of those commands; 0 keeps each file's"] = 0,
) -> None:
    """Import a corpus as a data directory, and give each speaker a set and a fold."""
    if sox_rate and not (sox_pipes and _MIN_SOX_RATE_HZ <= sox_rate <= MAX_RATE):
        raise UsageError(
            f"--sox-rate needs --sox-pipes, and a value from {_MIN_SOX_RATE_HZ} to {MAX_RATE}."
        )
    data = read_corpus(source, options.corpus)
    importer = get_importer(str(data.metadata["corpus"]["kind"]))
    data = _drop_rare_accents(data, options.min_speakers, importer.min_speakers)
    if options.max_speakers or options.max_utterances:
        data = _sample_utterances(data, options)
    if origins := _collect_origins(data):
        data.tables["reco2origin"] = origins
    if "test" in data.get_table("spk2set").values():
        data.metadata["corpus"] = data.metadata["corpus"] | {"has_test_set": True}
    accents = data.get_accents()
    data = assign_sets_and_folds(
        data.replace_accents(accents), options.split_seed, importer.split_by_recording
    )
    if sox_pipes:
        data = add_sox_pipes(data, sox_rate)
    data.write(out_dir)
    logger.info(
        "%d utterances, %d speakers, %d accents.",
        len(data.utt2spk),
        len(set(data.utt2spk.values())),
        len(set(accents.values())),
    )


def _drop_rare_accents(data: DataDir, min_speakers: int, default_min_speakers: int) -> DataDir:
    """Return `data` without the utterances of accents that have under `min_speakers` speakers.

    If `min_speakers` is 0, the threshold is `default_min_speakers`, or lower in a small corpus.
    """
    accents = data.get_accents()
    speakers_by_accent = defaultdict(set)
    for utterance, accent in accents.items():
        speakers_by_accent[accent].add(data.utt2spk[utterance])
    speaker_counts = Counter(
        {accent: len(speakers) for accent, speakers in sorted(speakers_by_accent.items())}
    )
    threshold = min_speakers or _limit_threshold(default_min_speakers, speaker_counts.values())
    rare_accents = {
        accent: count for accent, count in speaker_counts.most_common() if count < threshold
    }
    if not rare_accents:
        return data
    if len(rare_accents) == len(speaker_counts):
        raise PyaccentError(f"no accent has {threshold} speakers. Lower --min-speakers.")
    descriptions = [f"{accent} ({count})" for accent, count in rare_accents.items()]
    logger.warning(
        "left out, with under %d speakers: %s. To keep them, lower --min-speakers.",
        threshold,
        format_truncated_list(descriptions, _MAX_LISTED_ACCENTS),
    )
    return data.select_utterances(
        utterance for utterance in data.utt2spk if accents.get(utterance) not in rare_accents
    )


def _limit_threshold(threshold: int, speaker_counts: Collection[int]) -> int:
    """Return `threshold` if two accents reach it; else 3 if any accent reaches that; else 1."""
    if sum(count >= threshold for count in speaker_counts) >= 2:
        return threshold
    one_per_set = min(threshold, len(SET_NAMES))
    return one_per_set if any(count >= one_per_set for count in speaker_counts) else 1


def _sample_utterances(data: DataDir, options: CorpusOptions) -> DataDir:
    """Return a random subset of `data` within `options.max_speakers` and `max_utterances`.

    Unlabelled speakers count as one accent. A speaker counts for their first utterance's accent.
    An accent's speakers are drawn from the corpus's own folds or sets in turn, so each has some.
    """
    rng = np.random.default_rng(options.split_seed)
    accents = data.get_accents()
    spk2utt = data.get_spk2utt()
    partitions = data.get_table("spk2set") or data.get_table("spk2fold")
    stratum_sizes = Counter[tuple[str | None, str | None]]()
    ranks_by_accent: dict[str | None, dict[str, int]] = defaultdict(dict)
    for speaker in rng.permutation(list(spk2utt)).tolist():
        accent = accents.get(spk2utt[speaker][0])
        stratum = (accent, partitions.get(speaker))
        ranks_by_accent[accent][speaker] = stratum_sizes[stratum]
        stratum_sizes[stratum] += 1
    selected = []
    for ranks in ranks_by_accent.values():
        for speaker in sorted(ranks, key=ranks.__getitem__)[: options.max_speakers or None]:
            utterances = rng.permutation(spk2utt[speaker]).tolist()
            selected += utterances[: options.max_utterances or None]
    logger.info("Sampled %d of %d utterances.", len(selected), len(data.utt2spk))
    return data.select_utterances(selected)


def _collect_origins(data: DataDir) -> Table:
    """Return the "file:line" of each recording that a table lists, for later error messages."""
    locations = data.locations.get("wav.scp", {})
    return {
        recording: locations[recording]
        for recording in data.get_table("wav.scp")
        if re.search(":[0-9]+$", locations[recording])
    }

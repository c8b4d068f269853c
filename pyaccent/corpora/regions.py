"""Grouping, measuring and sampling the utterances of a data directory by region."""

from __future__ import annotations

from collections import Counter, defaultdict

import numpy as np

from pyaccent.data.directory import DataDir
from pyaccent.errors import PyaccentError
from pyaccent.frontend.description import get_frame_shift_seconds
from pyaccent.lang.text import get_transcripts


def group_utterances_by_region(data: DataDir) -> dict[str, list[str]]:
    """Return the transcribed utterance ids of each region, sorted by region. "" is no region."""
    regions = data.get_regions()
    groups = defaultdict(list)
    for utterance_id in get_transcripts(data):
        groups[regions.get(utterance_id, "")].append(utterance_id)
    return dict(sorted(groups.items()))


def sum_utterance_seconds(data: DataDir, utterance_ids: list[str]) -> float:
    """Return the total duration of `utterance_ids`, from utt2num_frames."""
    if "utt2num_frames" not in data.tables:
        raise PyaccentError(f"{data.path} has no features. Run steps/make_asr_feats.sh.")
    frame_counts = data.tables["utt2num_frames"]
    total_frames = sum(int(frame_counts[utterance_id]) for utterance_id in utterance_ids)
    return total_frames * get_frame_shift_seconds(data.metadata.get("frontend"))


def sample_across_regions(data: DataDir, target_seconds: float) -> list[str]:
    """Return the utterance ids of random speakers who total about `target_seconds`.

    The sample is stratified: each region contributes the same fraction of its speakers.
    """
    rng = np.random.default_rng(0)
    speaker_utterances = data.get_spk2utt()
    regions = data.get_regions()
    speaker_regions = {speaker: regions.get(ids[0]) for speaker, ids in speaker_utterances.items()}
    region_sizes = Counter(speaker_regions.values())
    region_ranks = Counter[str | None]()
    quantiles = {}  # of each speaker, in a random order within the region
    for speaker in rng.permutation(list(speaker_utterances)).tolist():
        region = speaker_regions[speaker]
        region_ranks[region] += 1
        quantiles[speaker] = (region_ranks[region] - 0.5) / region_sizes[region]
    speakers = sorted(speaker_utterances, key=quantiles.__getitem__)
    durations = [sum_utterance_seconds(data, speaker_utterances[speaker]) for speaker in speakers]
    speaker_count = 1 + int(np.abs(np.cumsum(durations) - target_seconds).argmin())
    return [
        utterance_id
        for speaker in speakers[:speaker_count]
        for utterance_id in speaker_utterances[speaker]
    ]

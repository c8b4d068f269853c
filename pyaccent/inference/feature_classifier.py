"""Running an exported accent classifier on a corpus's own features, without audio."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pyaccent.accent.backend import Backend
from pyaccent.accent.linear import LinearSystem
from pyaccent.accent.supervector import SupervectorExtractor
from pyaccent.accent.systems import AccentSystem, read_accent_system
from pyaccent.arrays import Floats
from pyaccent.data.directory import DataDir, Table
from pyaccent.frontend.corpus_features import (
    FeatureEntry,
    read_entries,
    select_matching_source,
    split_into_entry_shards,
)
from pyaccent.frontend.description import FeatureDescription
from pyaccent.inference.classifier import CLASSIFIER_FORMAT_VERSION, SegmentScores
from pyaccent.io.description import read_description
from pyaccent.io.text import read_json
from pyaccent.log import logger
from pyaccent.runtime.jobs import Jobs


def predict_group_accents(
    model_dir: Path, data: DataDir, utterance_groups: Table, rule: str, jobs: Jobs
) -> Table:
    """Return the accent of each group of `utterance_groups`, from the feats.scp of `data`.

    The model's feature type is `corpus`. The `rule` "mean" weights utterances equally, and "sum" by
    their frame counts.
    """
    read_description(model_dir, "accent", CLASSIFIER_FORMAT_VERSION)  # verifies the checksums
    frontend = read_json(model_dir / "frontend.json")
    select_matching_source(data, frontend)
    backend = Backend.read(model_dir)
    systems = [
        read_accent_system(model_dir / f"system{index}") for index in range(len(backend.systems))
    ]
    speaker_genders = data.get_table("spk2gender")
    tasks = [
        (shard, {entry.key: speaker_genders.get(data.utt2spk[entry.key], "") for entry in shard})
        for shard in split_into_entry_shards(data, frontend)
    ]
    segments_by_group = defaultdict[str, list[SegmentScores]](list)
    for results in jobs.map(
        functools.partial(_score_shard, systems, frontend), tasks, "Classifying"
    ):
        for key, segment in results.items():
            segments_by_group[utterance_groups[key]].append(segment)
    accents = {}
    for group, segments in segments_by_group.items():
        scores, frame_counts = zip(*segments, strict=True)
        weights = frame_counts if rule == "sum" else None
        accents[group] = backend.choose_accent(np.average(scores, axis=0, weights=weights))
    return accents


def _score_shard(
    systems: Sequence[AccentSystem],
    frontend: FeatureDescription,
    task: tuple[Sequence[FeatureEntry], Table],
) -> dict[str, SegmentScores]:
    shard, genders = task
    segments = {}
    for result in read_entries(frontend, shard):
        if result.features is None:
            logger.warning("not classified: %s", result.drop_reason)
            continue
        scores = [_score_frames(system, result.features, genders[result.key]) for system in systems]
        segments[result.key] = SegmentScores(np.array(scores), len(result.features))
    return segments


def _score_frames(system: AccentSystem, frames: Floats, gender: str) -> Floats:
    if not isinstance(system, LinearSystem):
        return system.compute_scores(frames, gender)
    assert isinstance(system.extractor, SupervectorExtractor)  # the others need audio
    return system.compute_scores(system.extractor.embed_features(frames))

"""Supervectors of stored features, for a corpus whose features cannot be computed from audio."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from pyaccent.accent.supervector import SupervectorExtractor
from pyaccent.arrays import Floats
from pyaccent.frontend.augment import create_utterance_rng
from pyaccent.frontend.description import get_frame_shift_seconds
from pyaccent.frontend.features import Features, apply_utterance_cmvn


def embed_stored_features(
    extractor: SupervectorExtractor, task: tuple[Features, Mapping[str, Sequence[float]]]
) -> list[tuple[str, str, Floats]]:
    """Return (id, source utterance id, embedding) for each utterance or crop of a shard.

    `task` has the shard and the crop durations of each utterance, in seconds. An utterance with no
    crops is embedded whole. A crop is a random range of frames, normalised again; without audio, it
    cannot be augmented.
    """
    features, crop_seconds = task
    frame_shift = get_frame_shift_seconds(features.frontend)
    results = []
    for utterance, frames in features:
        key = utterance.key
        if not crop_seconds[key]:
            results.append((key, key, extractor.embed_features(frames)))
        rng = create_utterance_rng(key)
        for number, seconds in enumerate(crop_seconds[key], 1):
            length = min(len(frames), round(seconds / frame_shift))
            start = rng.integers(len(frames) - length + 1)
            crop = apply_utterance_cmvn(frames[start : start + length])
            results.append((f"{key}-crop{number}", key, extractor.embed_features(crop)))
    return results

"""Units of parallel work for GMM training: some utterances, and the index of their GMM."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from pyaccent.frontend.features import Features
from pyaccent.gmm.model import GmmStats
from pyaccent.gmm.scorer import GmmScorer

GmmShard = tuple[int, Features]


def make_gmm_shards(groups: Iterable[Features]) -> list[GmmShard]:
    """Split each group of utterances into shards, each paired with the index of its group."""
    return [
        (index, shard) for index, group in enumerate(groups) for shard in group.split_into_shards()
    ]


def accumulate_shard_stats(scorers: Sequence[GmmScorer], shard: GmmShard) -> GmmStats:
    """Return the weighted E-step statistics of `shard`. `scorers` has one scorer per GMM."""
    gmm_index, features = shard
    frames, frame_weights = features.read_weighted_frames()
    return scorers[gmm_index].accumulate_stats([(frames, frame_weights, None)])

"""One HLDA projection for all accents (Choueiter et al., section 3), with Gaussians as classes."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pyaccent.accent.gmms import AccentGmms
from pyaccent.accent.ml_training import GmmOptions, fit_accent_gmms
from pyaccent.accent.shards import GmmShard
from pyaccent.arrays import Floats
from pyaccent.frontend.features import Features
from pyaccent.gmm.scorer import GmmScorer
from pyaccent.options import require_between
from pyaccent.runtime.jobs import Jobs
from pyaccent.transform.affine import apply_transform
from pyaccent.transform.hlda import ClassStats

_MAX_GMM_ORDER = 256  # full covariances for 23 x 2048 Gaussians would take 1 GB
_SHARD_FRAMES = 1 << 17


@dataclass(frozen=True)
class HldaOptions:
    dim: Annotated[int, "output dimension"] = 39
    iters: Annotated[int, "iterations of the row-by-row update; 0 gives plain LDA"] = 20
    smoothing: Annotated[
        float, "weight, in frames, of the average covariance in each class's covariance"
    ] = 50.0

    def __post_init__(self) -> None:
        require_between(self, 1, 10_000, "dim")
        require_between(self, 0, 1000, "iters")
        require_between(self, 0, 1e6, "smoothing", exclusive_minimum=True)


def accumulate_hlda_stats(models: AccentGmms, features: Features, jobs: Jobs) -> ClassStats:
    """Return full-covariance statistics of the unprojected `features`, one class per Gaussian."""
    groups = models.group_training_features(features.select_labelled().weight_by_speaker())
    if models.gmms[0].num_gaussians > _MAX_GMM_ORDER:
        gmms = fit_accent_gmms(groups, GmmOptions(_MAX_GMM_ORDER), jobs)
        models = AccentGmms(models.accents, gmms, None, models.frontend)
    shards = [
        (accent_index, shard)
        for accent_index, group in enumerate(groups.values())
        for shard in group.split_into_shards(_SHARD_FRAMES)
    ]
    scorers = [GmmScorer([gmm]) for gmm in models.gmms]
    accumulate = functools.partial(_accumulate_class_stats, scorers, models.transform)
    totals: dict[int, ClassStats] = {}
    for (index, _), stats in zip(shards, jobs.map(accumulate, shards, "HLDA"), strict=True):
        totals[index] = totals[index] + stats if index in totals else stats
    return ClassStats.concatenate_classes([totals.pop(index) for index in list(totals)])


def _accumulate_class_stats(
    scorers: Sequence[GmmScorer], transform: Floats | None, shard: GmmShard
) -> ClassStats:
    accent_index, features = shard
    scorer = scorers[accent_index]
    frames, frame_weights = features.read_weighted_frames()
    class_ids = scorer.find_best_gaussians(apply_transform(frames, transform))[0]
    return ClassStats.from_frames(frames, class_ids, scorer.shape[1], frame_weights)

"""Maximum-likelihood training of accent GMMs by k-means and EM (Choueiter et al., section 3)."""

from __future__ import annotations

import functools
import math
from dataclasses import dataclass
from typing import Annotated

import numpy as np

from pyaccent.accent.shards import accumulate_shard_stats, make_gmm_shards
from pyaccent.errors import PyaccentError
from pyaccent.frontend.features import Features, sample_frames
from pyaccent.gmm.kmeans import init_gmm_by_kmeans
from pyaccent.gmm.model import DiagGmm, GmmStats, merge_to_one_gaussian
from pyaccent.gmm.scorer import GmmScorer
from pyaccent.gmm.update import update_ml
from pyaccent.log import logger
from pyaccent.options import require_between
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.resume import IterationCheckpoint, map_with_checkpoints

_MAX_AUTO_ORDER = 256  # the paper's best after MMI
_TARGET_FRAMES_PER_GAUSSIAN = 100
_MIN_FRAMES_PER_GAUSSIAN = 10
_KMEANS_ITERATIONS = 5
_VARIANCE_FLOOR_RATIO = 0.01  # to the global variance


@dataclass(frozen=True)
class GmmOptions:
    order: Annotated[int, "Gaussians per GMM; 0 means 256, or fewer if there is little data"] = 0
    iters: Annotated[int, "EM iterations"] = 8
    seed: Annotated[int, "random seed of k-means"] = 0

    def __post_init__(self) -> None:
        require_between(self, 0, 16384, "order")
        require_between(self, 0, 1000, "iters")
        require_between(self, 0, 2**31, "seed")


def fit_accent_gmms(groups: dict[str, Features], options: GmmOptions, jobs: Jobs) -> list[DiagGmm]:
    """Return one GMM per group, all of the same order. The keys name the groups in messages.

    Frames are weighted to cap each speaker's contribution. Each EM iteration is checkpointed.
    """
    groups = {name: group.weight_by_speaker() for name, group in groups.items()}
    order = _choose_order(groups, options.order)
    initialise = functools.partial(_initialise_gmm, order, options.seed)
    gmms = list(map_with_checkpoints(jobs, initialise, list(groups.values()), "k-means"))
    variance_floor = _VARIANCE_FLOOR_RATIO * merge_to_one_gaussian(*gmms).variances[0]
    shards = make_gmm_shards(groups.values())
    checkpoint = IterationCheckpoint("EM", gmms)
    gmms = checkpoint.state
    for iteration in range(checkpoint.completed_count + 1, options.iters + 1):
        totals = [GmmStats.zeros(order, gmms[0].dim) for _ in gmms]
        accumulate = functools.partial(accumulate_shard_stats, [GmmScorer([gmm]) for gmm in gmms])
        shard_stats = jobs.map(accumulate, shards, f"EM {iteration}")
        for (gmm_index, _), stats in zip(shards, shard_stats, strict=True):
            totals[gmm_index] += stats
        gmms = [
            update_ml(gmm, stats, variance_floor) for gmm, stats in zip(gmms, totals, strict=True)
        ]
        total_occupancy = sum(stats.occupancy.sum() for stats in totals)
        log_likelihood = sum(stats.log_likelihood for stats in totals) / total_occupancy
        logger.debug("EM iteration %d: log-likelihood %.4f per frame", iteration, log_likelihood)
        checkpoint.finish_iteration(gmms)
    logger.info("Trained %d x %d Gaussians in %d dimensions.", len(gmms), order, gmms[0].dim)
    return gmms


def _choose_order(groups: dict[str, Features], requested_order: int) -> int:
    """Return `requested_order`, or if it is 0 a power of two that suits the smallest group."""
    name, smallest = min(groups.items(), key=lambda item: item[1].weighted_frame_count)
    frame_count = round(smallest.weighted_frame_count)
    supported_order = max(1, frame_count // _TARGET_FRAMES_PER_GAUSSIAN)
    order = requested_order or min(_MAX_AUTO_ORDER, 2 ** int(math.log2(supported_order)))
    required_frames = _MIN_FRAMES_PER_GAUSSIAN * order
    if frame_count < required_frames:
        raise PyaccentError(
            f"{smallest.path}: {name} has {frame_count} frames, too few for {order} Gaussians, "
            f"which need {required_frames}. Add speech, remove the accent, or lower the order "
            f"to {max(1, frame_count // _MIN_FRAMES_PER_GAUSSIAN)} or less."
        )
    if not requested_order and order < _MAX_AUTO_ORDER:
        logger.info("Using %d Gaussians, since %s has only %d frames.", order, name, frame_count)
    return order


def _initialise_gmm(order: int, seed: int, features: Features) -> DiagGmm:
    """Return a GMM of `order` Gaussians, from k-means on a random sample of the frames."""
    rng = np.random.default_rng(seed)
    sampling_rate = min(1.0, _TARGET_FRAMES_PER_GAUSSIAN * order / features.weighted_frame_count)
    sample = np.concatenate(
        [
            sample_frames(frames, math.ceil(sampling_rate * len(frames)), utterance.weight, rng)
            for utterance, frames in features
        ]
    )
    if len(sample) < order:
        raise PyaccentError(f"{features.path}/utt2num_frames does not match feats.scp. Remove it.")
    variance_floor = np.maximum(_VARIANCE_FLOOR_RATIO * sample.var(axis=0, dtype=float), 1e-10)
    return init_gmm_by_kmeans(sample, order, _KMEANS_ITERATIONS, variance_floor, rng)

"""Initialise a GMM by k-means, and train one by EM on frames that fit in memory."""

from __future__ import annotations

import numpy as np

from pyaccent.arrays import Floats, Ints
from pyaccent.gmm.model import DiagGmm, GmmStats
from pyaccent.gmm.scorer import GmmScorer
from pyaccent.gmm.update import update_ml

_KMEANS_FRAMES_PER_GAUSSIAN = 200
_KMEANS_ITERS = 5
_EM_ITERS = 8
_VARIANCE_FLOOR_FRACTION = 0.02  # of the global variance
_MIN_VARIANCE = 1e-4


def fit_gmm(frames: Floats, num_gaussians: int) -> DiagGmm:
    """Train a GMM by k-means and EM on `frames`, (frames, dim)."""
    rng = np.random.default_rng(0)
    frames = frames[rng.permutation(len(frames))]
    global_variance = frames.var(axis=0, dtype=float)
    variance_floor = np.maximum(_VARIANCE_FLOOR_FRACTION * global_variance, _MIN_VARIANCE)
    kmeans_frames = frames[: _KMEANS_FRAMES_PER_GAUSSIAN * num_gaussians]
    gmm = init_gmm_by_kmeans(kmeans_frames, num_gaussians, _KMEANS_ITERS, variance_floor, rng)
    for _ in range(_EM_ITERS):
        stats = GmmScorer([gmm]).accumulate_stats([(frames, None, None)])
        gmm = update_ml(gmm, stats, variance_floor)
    return gmm


def init_gmm_by_kmeans(
    frames: Floats, num_gaussians: int, iters: int, variance_floor: Floats, rng: np.random.Generator
) -> DiagGmm:
    """Cluster `frames`, (frames, dim), by Lloyd's algorithm and fit a Gaussian to each cluster.

    With equal weights and a shared variance, the most likely Gaussian is the nearest centroid.
    An empty cluster restarts from a random frame.
    """
    weights = np.full(num_gaussians, 1 / num_gaussians)
    global_variance = np.maximum(frames.var(axis=0, dtype=float), variance_floor)
    variances = np.tile(global_variance, (num_gaussians, 1))
    centroids = frames[rng.choice(len(frames), num_gaussians, replace=False)].astype(float)
    columns = np.ascontiguousarray(frames.T, dtype=float)
    for _ in range(iters):
        cluster_ids = GmmScorer([DiagGmm(weights, centroids, variances)]).find_best_gaussians(
            frames
        )[0]
        counts = np.bincount(cluster_ids, minlength=num_gaussians).astype(float)
        sums = _sum_by_cluster(cluster_ids, columns, num_gaussians)
        centroids = sums / np.maximum(counts, 1)[:, None]
        is_empty = counts == 0
        centroids[is_empty] = frames[rng.choice(len(frames), int(is_empty.sum()), replace=False)]
    stats = GmmStats(counts, sums, _sum_by_cluster(cluster_ids, columns**2, num_gaussians))
    return update_ml(DiagGmm(weights, centroids, variances), stats, variance_floor)


def _sum_by_cluster(cluster_ids: Ints, columns: Floats, num_clusters: int) -> Floats:
    """Return the (clusters, dim) sums of `columns`, (dim, frames)."""
    return np.column_stack([np.bincount(cluster_ids, column, num_clusters) for column in columns])

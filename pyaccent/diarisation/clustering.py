"""Speaker clustering: agglomerative merging alternates with Viterbi resegmentation.

A cluster has two models. One is its speaker embedding. The other is BIC's full-covariance Gaussian
of cepstra, which needs no training and is sensitive to the channel. Both come from sums over the
cluster's windows, so a cluster is stored as one row of statistics: the sum of the embeddings, then
the flattened scatter matrix of [cepstra, 1]. The last element is therefore the frame count.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pyaccent.arrays import Floats, Ints, Mask
from pyaccent.diarisation.features import FRAMES_PER_SECOND, FRAMES_PER_STEP
from pyaccent.diarisation.models import STEPS_PER_WINDOW, RecordingAnalysis
from pyaccent.diarisation.repetition import estimate_unique_fraction
from pyaccent.diarisation.speech_activity import NONSPEECH, split_at_low_energy
from pyaccent.diarisation.viterbi import find_best_labels, find_label_runs

_MAX_SEGMENT_WINDOWS = 15
_BLOCK_CLUSTERS = 128  # compared at a time at first, so that the run time is about linear
_BLOCK_WINDOWS = 1500  # resegmented at a time
_PRIOR_FRAMES = 20  # the weight of the recording's covariance in a cluster's
_DIVERGENCE_WEIGHT = 0.4  # relative to the embeddings' cosine distance
_SAMPLING_EXPONENT = 0.6  # measured: under 1, since neighbouring frames are correlated
_GAUSSIAN_SCORE_WEIGHT = 0.015  # relative to a window's cosine similarity
_CHANGE_PENALTY = 5.0
_PAUSE_CHANGE_PENALTY = 3.0
_MIN_NEIGHBOUR_SECONDS = 1.0
_NEIGHBOUR_DISTANCE = 0.83  # the median of distance / sampling error, in ordinary speech
_PRIOR_NEIGHBOUR_COUNT = 5
_VARIABILITY_EXPONENT = 2.5
_VARIABILITY_RANGE = 0.85, 1.5


class _Tolerance(NamedTuple):
    """The largest distance that is expected between two clusters of one speaker."""

    constant: float
    sampling: float  # times the sampling error, which falls as the clusters get longer


class _ClusterModels(NamedTuple):
    """The first axis of each array is the cluster."""

    embeddings: Floats  # unit length
    means: Floats
    covariances: Floats
    log_determinants: Floats
    seconds: Floats

    def compare_clusters(self, first: int | Ints, second: Ints) -> tuple[Floats, Floats]:
        """Return the distances between the clusters at two sets of indices, and sampling errors.

        A distance adds the embeddings' cosine distance to the Gaussians' divergence, which is
        BIC's log-likelihood ratio for one frame, with both clusters weighted equally.
        """
        offsets = (self.means[first] - self.means[second]) / 2
        pooled = (self.covariances[first] + self.covariances[second]) / 2
        pooled += offsets[:, :, None] * offsets[:, None]
        divergences = _compute_log_determinants(pooled)
        divergences -= (self.log_determinants[first] + self.log_determinants[second]) / 2
        cosines = np.vecdot(self.embeddings[first], self.embeddings[second])
        sampling_errors = (1 / self.seconds[first] + 1 / self.seconds[second]) ** _SAMPLING_EXPONENT
        return 1 - cosines + _DIVERGENCE_WEIGHT * divergences, sampling_errors


# These keep clusters pure, until they are long enough to compare well.
_INITIAL_TOLERANCES = _Tolerance(0.12, 0.8), _Tolerance(0.13, 1.05)
_FINAL_TOLERANCE = _Tolerance(0.19, 1.8)
# With a known speaker count, this absorbs short clusters before it merges long ones.
_FORCED_TOLERANCE = _Tolerance(0.0, 1.0)
_FINAL_ITERS = 2


def normalise_lengths(vectors: Floats) -> Floats:
    """Return `vectors`, (..., dim), scaled to unit length. Zero vectors stay zero."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-10)


def cluster_speech_windows(
    analysis: RecordingAnalysis, is_speech: Mask, threshold: float, num_speakers: int | None
) -> tuple[Ints, Floats]:
    """Return each window's speaker id or NONSPEECH, and the speakers' unit-length embeddings.

    `is_speech` is by step, and has a true element. Clusters are merged while their similarity,
    1 - distance / (2 * tolerance), exceeds `threshold`, or else until there are `num_speakers`.
    """
    clusterer = _SpeakerClusterer(analysis, is_speech)
    min_count = num_speakers or 1
    cluster_ids = clusterer.segment_ids
    for tolerance in _INITIAL_TOLERANCES:
        cluster_ids = clusterer.merge_and_resegment(cluster_ids, tolerance, threshold, min_count)
    if num_speakers:
        tolerance = _FORCED_TOLERANCE
        threshold = -np.inf
    else:
        variability = clusterer.estimate_variability(cluster_ids)
        tolerance = _Tolerance(*(variability * term for term in _FINAL_TOLERANCE))
    for _ in range(_FINAL_ITERS):
        cluster_ids = clusterer.merge_and_resegment(cluster_ids, tolerance, threshold, min_count)
    window_speakers = np.full(len(analysis.embeddings), NONSPEECH)
    window_speakers[clusterer.window_indices] = cluster_ids
    models = clusterer.estimate_models(clusterer.accumulate_stats(cluster_ids))
    return window_speakers, models.embeddings


class _SpeakerClusterer:
    """The clustering operations on one recording. Its arrays of ids follow `window_indices`."""

    def __init__(self, analysis: RecordingAnalysis, is_speech: Mask) -> None:
        self._analysis = analysis
        self._is_speech = is_speech.reshape(-1, STEPS_PER_WINDOW)
        self.window_indices = np.flatnonzero(self._is_speech.any(axis=1))
        self._embedding_dim = analysis.embeddings.shape[1]
        self._cepstral_dim = analysis.cepstra.shape[-1]
        total_stats = self.accumulate_stats(np.zeros_like(self.window_indices))
        _, _, scatter = self._split_stats(total_stats)
        self._prior_covariance = scatter[0] / total_stats[0, -1] + 1e-3 * np.eye(self._cepstral_dim)
        self.segment_ids = self._find_initial_segments()

    def _iter_window_stats(self) -> Iterator[tuple[slice, Floats]]:
        """Yield a slice of `window_indices`, and a row of statistics for each of its windows."""
        for start in range(0, len(self.window_indices), _BLOCK_WINDOWS):
            block = slice(start, start + _BLOCK_WINDOWS)
            indices = self.window_indices[block]
            cepstra = self._analysis.cepstra[indices].astype(np.float32)
            frames = np.concatenate([cepstra, np.ones_like(cepstra[..., :1])], axis=-1)
            frames *= self._is_speech[indices].repeat(FRAMES_PER_STEP, axis=1)[..., None]
            scatters = (frames.mT @ frames).reshape(len(indices), -1)
            yield block, np.hstack([self._analysis.embeddings[indices], scatters])

    def accumulate_stats(self, cluster_ids: Ints) -> Floats:
        """Return a row of statistics for each cluster."""
        stats = np.zeros(
            (cluster_ids.max() + 1, self._embedding_dim + (self._cepstral_dim + 1) ** 2)
        )
        for block, window_stats in self._iter_window_stats():
            present_ids, block_ids = np.unique(cluster_ids[block], return_inverse=True)
            stats[present_ids] += _sum_by_cluster(window_stats, block_ids)
        return stats

    def _split_stats(self, stats: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the clusters' embedding sums, cepstral means and centred scatter matrices."""
        size = self._cepstral_dim + 1
        scatters = stats[:, self._embedding_dim :].reshape(-1, size, size)
        sums = scatters[:, :-1, -1]
        means = sums / stats[:, -1:]
        centred_scatters = scatters[:, :-1, :-1] - sums[:, :, None] * means[:, None]
        return stats[:, : self._embedding_dim], means, centred_scatters

    def estimate_models(self, stats: Floats) -> _ClusterModels:
        """Return the models of the clusters `stats`, with covariances smoothed by the prior."""
        embedding_sums, means, scatters = self._split_stats(stats)
        smoothed_counts = stats[:, -1, None, None] + _PRIOR_FRAMES
        covariances = (scatters + _PRIOR_FRAMES * self._prior_covariance) / smoothed_counts
        return _ClusterModels(
            normalise_lengths(embedding_sums),
            means,
            covariances,
            _compute_log_determinants(covariances),
            stats[:, -1] / FRAMES_PER_SECOND,
        )

    def estimate_variability(self, cluster_ids: Ints) -> float:
        """Return a factor for the tolerances, which is over 1 if this recording's voices vary much.

        It is measured between neighbouring segments that `cluster_ids` gives to one cluster.
        """
        models = self.estimate_models(self.accumulate_stats(self.segment_ids))
        is_long = models.seconds > _MIN_NEIGHBOUR_SECONDS
        segment_starts = np.searchsorted(self.segment_ids, np.arange(len(is_long)))
        segment_ends = np.append(segment_starts[1:], len(cluster_ids))
        is_one_cluster = cluster_ids[segment_starts[:-1]] == cluster_ids[segment_ends[1:] - 1]
        indices = np.flatnonzero(is_long[:-1] & is_long[1:] & is_one_cluster)
        if not len(indices):
            return 1.0
        distances, sampling_errors = models.compare_clusters(indices, indices + 1)
        ratio = np.median(distances / sampling_errors) / _NEIGHBOUR_DISTANCE
        reliability = len(indices) / (len(indices) + _PRIOR_NEIGHBOUR_COUNT)
        return float(
            np.clip(max(ratio, 0) ** (_VARIABILITY_EXPONENT * reliability), *_VARIABILITY_RANGE)
        )

    def _find_initial_segments(self) -> Ints:
        """Cut the speech at pauses and energy minima. Return each window's segment id."""
        log_energy = self._analysis.log_energy.reshape(-1, STEPS_PER_WINDOW).mean(axis=1)
        lengths = [
            end - start
            for run_start, run_end, is_speech in find_label_runs(
                self._is_speech.any(axis=1).astype(int)
            )
            if is_speech
            for start, end in split_at_low_energy(
                log_energy, run_start, run_end, _MAX_SEGMENT_WINDOWS
            )
        ]
        return np.arange(len(lengths)).repeat(lengths)

    def merge_and_resegment(
        self, cluster_ids: Ints, tolerance: _Tolerance, threshold: float, min_count: int
    ) -> Ints:
        """Run one iteration, which leaves at least `min_count` clusters. Return the new ids."""
        stats = self.accumulate_stats(cluster_ids)
        if cluster_ids is not self.segment_ids:  # an initial segment is too short to hold copies
            stats *= self._estimate_unique_fractions(cluster_ids)[:, None]
        merged_ids = self._merge_in_blocks(stats, tolerance, threshold, min_count)
        resegmented_ids = self._resegment(_sum_by_cluster(stats, merged_ids))
        is_count_kept = resegmented_ids.max() + 1 >= min_count
        return resegmented_ids if is_count_kept else merged_ids[cluster_ids]

    def _estimate_unique_fractions(self, cluster_ids: Ints) -> Floats:
        """Return the weight of each cluster's statistics that counts repeated audio once.

        Copies do not reduce the sampling error. At full weight, a phrase that is played several
        times would get the tolerance of a long cluster, and become a speaker of its own.
        """
        sorted_indices = self.window_indices[np.argsort(cluster_ids, kind="stable")]
        clusters = np.split(sorted_indices, np.bincount(cluster_ids).cumsum()[:-1])
        cepstra = self._analysis.cepstra
        return np.array([estimate_unique_fraction(cepstra, indices) for indices in clusters])

    def _merge_in_blocks(
        self, stats: Floats, tolerance: _Tolerance, threshold: float, min_count: int
    ) -> Ints:
        """Apply `_merge_clusters` to blocks of neighbouring clusters, of a size that doubles."""
        cluster_ids: Ints = np.arange(len(stats))
        # Without a threshold, a block would have to merge speakers that the others do not have.
        block_size = _BLOCK_CLUSTERS if np.isfinite(threshold) else len(stats)
        while True:
            blocks = np.array_split(stats, math.ceil(len(stats) / block_size))
            block_ids = []
            block_stats: list[Floats] = []
            for block in blocks:
                ids = self._merge_clusters(block, tolerance, threshold, min_count)
                block_ids.append(ids + sum(map(len, block_stats)))
                block_stats.append(_sum_by_cluster(block, ids))
            cluster_ids = np.concatenate(block_ids)[cluster_ids]
            if len(blocks) == 1:
                return cluster_ids
            stats = np.concatenate(block_stats)
            block_size *= 2

    def _merge_clusters(
        self, stats: Floats, tolerance: _Tolerance, threshold: float, min_count: int
    ) -> Ints:
        """Merge the most similar pairs, down to `threshold` or `min_count`. Return the new ids."""
        stats = stats.copy()
        models = self.estimate_models(stats)

        def compute_similarities(cluster: int, others: Ints) -> Floats:
            distances, sampling_errors = models.compare_clusters(cluster, others)
            tolerances = tolerance.constant + tolerance.sampling * sampling_errors
            return 1 - distances / (2 * tolerances)

        indices = np.arange(len(stats))
        cluster_ids = indices.copy()  # a cluster's id is the index of one of its members
        similarities = np.full((len(stats), len(stats)), -np.inf)
        for cluster in indices[1:]:
            similarities[cluster, :cluster] = compute_similarities(cluster, indices[:cluster])
        for _ in range(len(stats) - min_count):
            source, target = divmod(int(similarities.argmax()), len(stats))
            if similarities[source, target] <= threshold:
                break
            stats[target] += stats[source]
            for array, row in zip(models, self.estimate_models(stats[[target]]), strict=True):
                array[target] = row[0]
            cluster_ids[cluster_ids == source] = target
            similarities[source] = similarities[:, source] = -np.inf
            others = np.flatnonzero((cluster_ids == indices) & (indices != target))
            similarities[target, others] = compute_similarities(target, others)
            similarities[others, target] = similarities[target, others]
        return np.unique(cluster_ids, return_inverse=True)[1]

    def _resegment(self, stats: Floats) -> Ints:
        """Assign the windows to the clusters `stats` by a Viterbi search. Return the new ids."""
        embeddings, means, covariances, log_determinants, _ = self.estimate_models(stats)
        # A Gaussian's log-likelihood is linear in the scatter matrix of [cepstra, 1].
        centring = np.concatenate(
            [np.broadcast_to(np.eye(self._cepstral_dim), covariances.shape), -means[..., None]], 2
        )
        quadratic_forms = centring.mT @ np.linalg.solve(covariances, centring)
        quadratic_forms[:, -1, -1] += log_determinants
        gaussian_weights = -0.5 * _GAUSSIAN_SCORE_WEIGHT * quadratic_forms.reshape(len(stats), -1)
        follows_pause = np.diff(self.window_indices, prepend=0) > 1
        penalties = np.where(follows_pause, _PAUSE_CHANGE_PENALTY, _CHANGE_PENALTY)
        cluster_ids = np.empty_like(self.window_indices)
        for block, window_stats in self._iter_window_stats():
            window_embeddings, scatters = np.hsplit(window_stats, [self._embedding_dim])
            mean_length = np.linalg.norm(window_embeddings, axis=1).mean()
            scores = window_embeddings @ embeddings.T / max(mean_length, 1e-10)
            scores += scatters @ gaussian_weights.T
            cluster_ids[block] = find_best_labels(scores, penalties[block])
        return np.unique(cluster_ids, return_inverse=True)[1]


def _compute_log_determinants(covariances: Floats) -> Floats:
    """Return the log determinants of positive definite matrices, (..., dim, dim)."""
    return 2 * np.log(np.linalg.cholesky(covariances).diagonal(0, -2, -1)).sum(axis=-1)


def _sum_by_cluster(rows: Floats, cluster_ids: Ints) -> Floats:
    """Return the (clusters, dim) sums of `rows`, (len(cluster_ids), dim)."""
    return (np.arange(cluster_ids.max() + 1)[:, None] == cluster_ids).astype(rows.dtype) @ rows

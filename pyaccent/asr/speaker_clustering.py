"""Unsupervised clustering of speakers by their phone-dependent offsets from the model means."""

from __future__ import annotations

import numpy as np

from pyaccent.arrays import Floats, Ints
from pyaccent.asr.shards import TrainingSet, TrainingShard
from pyaccent.asr.speaker_adaptation import convert_alignment_to_posteriors, map_pdfs_to_base_phones
from pyaccent.asr.training_passes import sum_moments_by_pdf
from pyaccent.gmm.kmeans import init_gmm_by_kmeans
from pyaccent.gmm.moments import convert_moments_to_stats
from pyaccent.gmm.scorer import GmmScorer
from pyaccent.hmm.transitions import TransitionModel

_RELEVANCE_FRAMES = 20.0  # MAP prior that shrinks a speaker's phone offset towards 0
_PCA_DIM = 12
_KMEANS_RESTARTS = 10
_KMEANS_ITERS = 15
_EPSILON = 1e-9


def compute_speaker_vectors(
    training_set: TrainingSet, transition_model: TransitionModel
) -> tuple[list[str], Floats]:
    """Return the speakers and their (num_speakers, num_phones * dim) vectors.

    A vector holds, for each phone, the mean offset of the speaker's frames from the means of their
    aligned pdfs. Each feature dimension is scaled to unit variance.
    """
    moments = training_set.sum_over_shards(
        "Computing pdf means", sum_moments_by_pdf, transition_model
    )
    stats = convert_moments_to_stats(moments)
    pdf_means = (stats.mean_accumulator / np.maximum(stats.occupancy, 1)[:, None]).astype(
        np.float32
    )
    _, pdf_to_phone = np.unique(map_pdfs_to_base_phones(transition_model), return_inverse=True)
    shard_results = training_set.map_shards(
        "Computing speaker offsets",
        _sum_offsets,
        transition_model,
        training_set.lang.silence_phone_ids,
        pdf_means,
        pdf_to_phone,
    )
    sums_by_speaker: dict[str, Floats] = {}
    for shard_sums in shard_results:
        for speaker, speaker_sums in shard_sums.items():
            sums_by_speaker[speaker] = speaker_sums + sums_by_speaker.get(speaker, 0)
    sums = np.array(list(sums_by_speaker.values()))
    offsets = sums[..., :-1] / (sums[..., -1:] + _RELEVANCE_FRAMES)
    offsets = offsets / (offsets.std(axis=(0, 1)) + _EPSILON)
    return list(sums_by_speaker), offsets.reshape(len(sums), -1)


def _sum_offsets(
    transition_model: TransitionModel,
    silence_phones: list[int],
    pdf_means: Floats,
    pdf_to_phone: Ints,
    shard: TrainingShard,
) -> dict[str, Floats]:
    """Return, by speaker, the (num_phones, dim + 1) sums of [frame - pdf mean, 1]."""
    features = shard.load_features()
    alignment = shard.load_alignment()
    sums: dict[str, Floats] = {}
    for speaker, frames in shard.iter_speaker_slices():
        frame_indices, pdf_ids, weights = convert_alignment_to_posteriors(
            transition_model, silence_phones, alignment[frames]
        )
        offsets = features[frames][frame_indices] - pdf_means[pdf_ids]
        one_hot_phones = np.eye(pdf_to_phone.max() + 1)[pdf_to_phone[pdf_ids]]
        run_sums = one_hot_phones.T @ np.column_stack([offsets, weights])
        sums[speaker] = run_sums + sums.get(speaker, 0)
    return sums


def cluster_speaker_vectors(vectors: Floats, num_clusters: int) -> Ints:
    """Return a cluster index for each row of `vectors`, with empty clusters removed.

    This is k-means on length-normalised principal components, with the best of several restarts.
    """
    left_vectors, singular_values, _ = np.linalg.svd(
        vectors - vectors.mean(axis=0), full_matrices=False
    )
    components = (left_vectors * singular_values)[:, :_PCA_DIM]
    norms = np.linalg.norm(components, axis=1, keepdims=True)
    points = (components / (norms + _EPSILON)).astype(np.float32)
    rng = np.random.default_rng(0)
    variance_floor = np.ones(points.shape[1]) / _PCA_DIM
    scorers = (
        GmmScorer([init_gmm_by_kmeans(points, num_clusters, _KMEANS_ITERS, variance_floor, rng)])
        for _ in range(_KMEANS_RESTARTS)
    )
    best_scorer = max(
        scorers, key=lambda scorer: float(scorer.compute_log_likelihoods(points).sum())
    )
    gaussian_indices = best_scorer.find_best_gaussians(points)[0]
    return np.unique(gaussian_indices, return_inverse=True)[1]

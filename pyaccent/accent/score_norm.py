"""Score normalisation that a GMM classifier stores with its models, in score_norm.json.

The GMM of an accent with more speech gives every speaker a higher likelihood, so the highest raw
score favours the large accents. The remedy is to standardise each accent's score. Its statistics
must come from speakers that the GMMs were not fitted to: a training speaker scores far too high
under their own accent, and most of all under a small one.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pyaccent.accent.labels import get_accent_indices
from pyaccent.accent.shards import accumulate_shard_stats, make_gmm_shards
from pyaccent.arrays import Floats
from pyaccent.errors import PyaccentError
from pyaccent.frontend.features import Features
from pyaccent.gmm.model import DiagGmm, GmmStats
from pyaccent.gmm.scorer import GmmScorer
from pyaccent.gmm.update import update_ml
from pyaccent.io.text import read_json, write_json
from pyaccent.metrics.classification import compute_class_balanced_weights
from pyaccent.runtime.jobs import Jobs

SCORE_NORM_FILE = "score_norm.json"

# These two bound the cost of scoring each speaker under every accent.
_MAX_SPEAKERS_PER_ACCENT = 50
_MAX_SCORED_FRAMES_PER_SPEAKER = 1000

_PRIOR_SPEAKER_COUNT = 5  # weight of the mean variance in each accent's variance
_MIN_VARIANCE = 1e-12


@dataclass(frozen=True)
class ScoreNorm:
    """The mean and standard deviation of each accent's centred score, both (accents,)."""

    means: Floats
    deviations: Floats

    def normalise_scores(self, scores: Floats) -> Floats:
        """Centre `scores`, (accents,), on their mean, then standardise each accent's."""
        return (scores - scores.mean() - self.means) / self.deviations

    @classmethod
    def read(cls, model_dir: Path, accent_count: int) -> ScoreNorm:
        path = model_dir / SCORE_NORM_FILE
        stored = read_json(path)
        try:
            means = np.array(stored["means"], float).reshape(accent_count)
            deviations = np.array(stored["deviations"], float).reshape(accent_count)
        except (KeyError, TypeError, ValueError):
            raise PyaccentError(
                f"{path}: expected 'means' and 'deviations', with {accent_count} numbers each. "
                "Retrain the classifier."
            ) from None
        return cls(means, deviations)


def write_leave_one_out_score_norm(
    output_directory: Path,
    features_by_accent: Mapping[str, Features],
    gmms: Sequence[DiagGmm],
    jobs: Jobs,
) -> None:
    """Estimate score_norm.json from the training speakers of maximum-likelihood `gmms`.

    The other accents' GMMs never saw a speaker. The GMM of the speaker's own accent is replaced by
    one M step on the statistics of its other speakers. No file is written if an accent has only
    one speaker.
    """
    groups = [features.weight_by_speaker() for features in features_by_accent.values()]
    speakers_by_accent = [list(features.group_by_speaker().values()) for features in groups]
    if min(map(len, speakers_by_accent)) < 2:
        return
    scorers = [GmmScorer([gmm]) for gmm in gmms]
    shards = make_gmm_shards(groups)
    totals = [GmmStats.zeros(gmm.num_gaussians, gmm.dim) for gmm in gmms]
    accumulate = functools.partial(accumulate_shard_stats, scorers)
    shard_stats = jobs.map(accumulate, shards, "Statistics")
    for (accent_index, _), stats in zip(shards, shard_stats, strict=True):
        totals[accent_index] += stats

    held_out = [
        (accent_index, speaker)
        for accent_index, speakers in enumerate(speakers_by_accent)
        for speaker in speakers[:: math.ceil(len(speakers) / _MAX_SPEAKERS_PER_ACCENT)]
    ]
    score_speaker = functools.partial(_score_held_out_speaker, gmms, scorers, totals)
    scores = list(jobs.map(score_speaker, held_out, "Held-out scores"))
    accent_indices = [accent_index for accent_index, _ in held_out]
    _write_score_norm(output_directory, scores, accent_indices)


def write_dev_score_norm(
    output_directory: Path,
    accents: list[str],
    dev: Features,
    scores_by_utterance: Mapping[str, Floats],
    train: Sequence[Features],
) -> None:
    """Estimate score_norm.json from the speakers of `dev` that are not in `train`.

    No file is written if one of `accents` has no such speaker.
    """
    train_speakers = {utterance.speaker for group in train for utterance in group.utterances}
    scores = []
    accent_indices = []
    for accent, features in dev.group_by_accent().items():
        accent_index = get_accent_indices(accents, [accent])[0]
        for speaker, speaker_features in features.group_by_speaker().items():
            if accent_index >= 0 and speaker not in train_speakers:
                scores.append(average_scores(speaker_features, scores_by_utterance))
                accent_indices.append(accent_index)
    if len(set(accent_indices)) == len(accents):
        _write_score_norm(output_directory, scores, accent_indices)


def average_scores(features: Features, scores_by_utterance: Mapping[str, Floats]) -> Floats:
    """Return the mean score of the utterances in `features`, weighted by their frame counts."""
    scores = [scores_by_utterance[utterance.key] for utterance in features.utterances]
    frame_counts = [utterance.frame_count for utterance in features.utterances]
    mean_scores: Floats = np.average(scores, axis=0, weights=frame_counts)
    return mean_scores


def _score_held_out_speaker(
    gmms: Sequence[DiagGmm],
    scorers: Sequence[GmmScorer],
    totals: Sequence[GmmStats],
    speaker: tuple[int, Features],
) -> Floats:
    """Return the scores, (accents,), of `speaker`: an accent index and one speaker's features.

    The GMM of that accent is re-estimated from its `totals` less the speaker's statistics.
    """
    accent_index, features = speaker
    gmm = gmms[accent_index]
    stride = math.ceil(features.frame_count / _MAX_SCORED_FRAMES_PER_SPEAKER)
    remaining_stats = totals[accent_index]
    samples = []
    for utterance, frames in features:
        frame_weights = np.full(len(frames), utterance.weight, np.float32)
        remaining_stats -= scorers[accent_index].accumulate_stats([(frames, frame_weights, None)])
        samples.append(frames[::stride].copy())
    held_out_gmm = update_ml(gmm, remaining_stats, variance_floor=gmm.variances.min(axis=0))
    held_out_scorers = list(scorers)
    held_out_scorers[accent_index] = GmmScorer([held_out_gmm])
    sample = np.concatenate(samples)
    return np.array(
        [scorer.compute_log_likelihoods(sample).mean(dtype=float) for scorer in held_out_scorers]
    )


def _write_score_norm(
    output_directory: Path, speaker_scores: list[Floats], accent_indices: list[int]
) -> None:
    """Write score_norm.json from each speaker's scores, (accents,), and true accent index.

    Accents have equal weight. As in Z-norm, an accent's deviation is over the speakers of the other
    accents, so that it does not depend on how well a GMM fits its target speakers.
    """
    scores = np.array(speaker_scores)
    labels = np.array(accent_indices)
    centred = scores - scores.mean(axis=1, keepdims=True)
    weights = compute_class_balanced_weights(labels)
    is_impostor = labels[:, None] != np.arange(scores.shape[1])
    impostor_weights = weights[:, None] * is_impostor
    impostor_means = np.average(centred, axis=0, weights=impostor_weights)
    variances = np.average((centred - impostor_means) ** 2, axis=0, weights=impostor_weights)
    shrinkage = _PRIOR_SPEAKER_COUNT / (is_impostor.sum(axis=0) + _PRIOR_SPEAKER_COUNT)
    variances = (1 - shrinkage) * variances + shrinkage * variances.mean()
    deviations = np.sqrt(np.maximum(variances, _MIN_VARIANCE))
    statistics = {"means": (weights @ centred).tolist(), "deviations": deviations.tolist()}
    write_json(output_directory / SCORE_NORM_FILE, statistics)

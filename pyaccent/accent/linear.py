"""A linear classifier of embeddings, calibrated by cross-validation over speakers."""

from __future__ import annotations

import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Annotated

import numpy as np

from pyaccent.accent.calibration import fit_gaussian_backend, fit_half_weight_frames
from pyaccent.accent.embeddings import EmbeddingExtractor, read_extractor
from pyaccent.accent.labels import get_accent_indices, read_accents, write_accents
from pyaccent.accent.novelty import NOVELTY_FILE, NoveltyDetector
from pyaccent.accent.open_set import (
    COSINE_MATRIX_FILE,
    CosineScorer,
    HeldOutScorer,
    LabelledEmbedding,
    cross_validate_cosine_scorer,
    replace_top_score,
)
from pyaccent.accent.ridge import fit_ridge_classifiers
from pyaccent.arrays import Floats, Ints, Mask
from pyaccent.errors import PyaccentError
from pyaccent.feat.cmvn import accumulate_cmvn_stats
from pyaccent.frontend.description import format_feature_kind
from pyaccent.frontend.features import Features
from pyaccent.io.tables import read_features, read_file, write_matrix
from pyaccent.io.text import read_json, write_json
from pyaccent.metrics.classification import compute_class_balanced_weights
from pyaccent.metrics.weights import compute_capped_speaker_weights
from pyaccent.options import require_between

LINEAR_MATRIX_FILE = "linear.mat"
MOMENTS_FILE = "moments.mat"
HELD_OUT_DIRECTORY = "held_out"

_MAX_TRAINING_VALUES = 1 << 27  # rows x dim; above this, each accent's utterances are subsampled
_MAX_COSINE_VALUES = 1 << 24  # the same for a CosineScorer, whose rows are held in memory
# From a novelty distance of 1, the penalty on all scores rises to the maximum over this interval.
_NOVELTY_RAMP_WIDTH = 0.2
_MAX_NOVELTY_PENALTY = 20.0  # in nats


@dataclass(frozen=True)
class LinearOptions:
    penalty: Annotated[
        float, "ridge penalty, relative to the embeddings' variance; 0 uses the extractor's default"
    ] = 0.0

    def __post_init__(self) -> None:
        require_between(self, 0, 1e6, "penalty")


@dataclass(frozen=True)
class LinearSystem:
    """A trained linear classifier, with the extractor of its embeddings."""

    directory: Path
    accents: list[str]
    matrix: Floats  # (accents, dim + 1), with the offsets last
    half_weight_frames: float  # the scores of an utterance with this many frames are halved
    extractor_digest: str
    moments: Floats | None  # (2, dim) means and standard deviations, for `_expand_vectors`
    novelty: NoveltyDetector | None = None  # of the pooled vectors
    cosine_scorer: CosineScorer | None = None

    @classmethod
    def read(cls, directory: Path) -> LinearSystem:
        metadata_path = directory / "linear.json"
        metadata = read_json(metadata_path)
        accents = read_accents(directory)
        matrix = read_file(directory / LINEAR_MATRIX_FILE, read_features)
        moments_path = directory / MOMENTS_FILE
        moments = read_file(moments_path, read_features) if moments_path.exists() else None
        has_cosine_scorer = (directory / COSINE_MATRIX_FILE).exists()
        try:
            return cls(
                directory.absolute(),
                accents,
                matrix.reshape(len(accents), -1),
                float(metadata["half_frames"]),
                metadata["extractor"],
                moments,
                NoveltyDetector.read(directory) if (directory / NOVELTY_FILE).exists() else None,
                CosineScorer.read(directory) if has_cosine_scorer else None,
            )
        except (KeyError, TypeError, ValueError):
            raise PyaccentError(
                f"{metadata_path} is damaged: expected 'half_frames' and 'extractor', beside a "
                f"{LINEAR_MATRIX_FILE} of {len(accents)} rows. Rerun steps/train_linear.sh."
            ) from None

    def write(self, directory: Path) -> None:
        """Write everything but the extractor."""
        write_accents(directory, self.accents)
        write_matrix(directory / LINEAR_MATRIX_FILE, self.matrix)
        if self.moments is not None:
            write_matrix(directory / MOMENTS_FILE, self.moments)
        if self.novelty:
            self.novelty.write(directory)
        if self.cosine_scorer:
            self.cosine_scorer.write(directory)
        metadata = {"half_frames": self.half_weight_frames, "extractor": self.extractor_digest}
        write_json(directory / "linear.json", metadata)

    @cached_property
    def extractor(self) -> EmbeddingExtractor:
        return read_extractor(self.directory / "extractor")

    def validate_features(self, features: Features) -> Features:
        """Return `features`, or raise if they are not embeddings from this system's extractor."""
        require_embeddings(features, self.extractor_digest, self.directory / "extractor")
        return features

    def compute_scores(self, features: Floats, gender: str = "") -> Floats:
        """Score one embedding, (rows, 1 + dim). `gender` is ignored.

        The result, (accents,), is the log posteriors under equal priors, up to a scale and offset.
        The back end rejects a low top score. So with a `cosine_scorer`, the offset makes the top
        score equal to its similarity, and novel speech gets a large negative offset.
        """
        frame_count, vector = _pool_embedding(features, self.moments)
        shrinkage = frame_count / (frame_count + self.half_weight_frames)
        raw_scores = self.matrix @ vector
        scores: Floats = shrinkage * raw_scores
        if self.cosine_scorer:
            similarity = self.cosine_scorer.compute_similarity(features, raw_scores)
            scores = replace_top_score(scores, similarity)
        if self.novelty:
            excess_distance = self.novelty.compute_distance(vector[:-1], frame_count) - 1
            penalty = _MAX_NOVELTY_PENALTY * np.clip(excess_distance / _NOVELTY_RAMP_WIDTH, 0, 1)
            scores = scores - shrinkage * penalty
        return scores


@dataclass(frozen=True)
class LinearFit:
    """The parameters of a `LinearSystem`, and its cross-validated scores."""

    matrix: Floats
    moments: Floats | None
    half_weight_frames: int
    cosine_scorer: CosineScorer | None
    held_out_scores: Floats  # (utterances, accents), each from a model trained without its fold


def _expand_vectors(vectors: Floats, moments: Floats | None) -> Floats:
    """Standardise `vectors`, (rows, dim), by `moments`, if any, and append their absolute values.

    The absolute values preserve the variability of the rows, which mean pooling would lose.
    """
    if moments is None:
        return vectors
    z_scores = (vectors - moments[0]) / moments[1]
    return np.hstack([z_scores, np.abs(z_scores)])


def _pool_embedding(embedding: Floats, moments: Floats | None) -> tuple[float, Floats]:
    """Return the total frame count, and the frame-weighted mean vector with a 1 appended."""
    row_frame_counts = embedding[:, 0]
    frame_count = float(row_frame_counts.sum())
    mean_vector = row_frame_counts @ _expand_vectors(embedding[:, 1:], moments) / frame_count
    return frame_count, np.append(mean_vector, 1)


def require_embeddings(features: Features, extractor_digest: str, extractor_dir: Path) -> None:
    """Raise PyaccentError unless `features` were made by the extractor with `extractor_digest`."""
    if (features.frontend or {}).get("extractor") == extractor_digest:
        return
    actual_kind = format_feature_kind(features.frontend) if features.frontend else "features"
    if actual_kind == "embeddings":
        actual_kind = "other embeddings"
    raise PyaccentError(
        f"{features.path} does not hold the embeddings of {extractor_dir}, but {actual_kind}. "
        "Make them with steps/make_embeddings.sh."
    )


def fit_linear_classifier(
    features: Features,
    crop_features: Features | None,
    folds: dict[str, int],
    extractor: EmbeddingExtractor,
    penalty: float,
    threads: int,
    temporary_dir: Path,
) -> LinearFit:
    """Fit a ridge classifier of the accents in `features`, and calibrate it on held-out folds.

    `features` has the embeddings of whole utterances, and `crop_features` those of augmented crops.
    `folds` maps speakers to fold ids; crops of other speakers are ignored. The training rows are
    buffered in a file in `temporary_dir`.
    """
    groups = features.group_by_accent()
    candidates = features.utterances + (crop_features.utterances if crop_features else [])
    utterances = [utterance for utterance in candidates if utterance.speaker in folds]
    all_features = replace(features, utterances=utterances)
    accents = [utterance.accent for utterance in utterances]
    labels = np.array(get_accent_indices(list(groups), accents))
    is_whole = np.arange(len(labels)) < len(features.utterances)
    sample_weights = _compute_sample_weights(all_features, labels, is_whole)
    matrix, moments, compute_scores = _cross_validate(
        all_features, labels, is_whole, folds, extractor, penalty, threads, temporary_dir
    )
    held_out = np.array(
        [
            [embedding[:, 0].sum(), *compute_scores(embedding, folds[utterance.speaker])]
            for utterance, embedding in all_features
        ],
        float,
    )
    frame_counts = held_out[:, 0]
    scores = held_out[:, 1:]

    is_labelled = labels >= 0
    if not extractor.has_multiple_rows:
        # With more dimensions than vectors, ridge regression is biased towards some accents.
        mask = is_whole & is_labelled
        speaker_counts = np.array([len(group.group_by_speaker()) for group in groups.values()])
        affine = fit_gaussian_backend(
            scores[mask], labels[mask], speaker_counts, sample_weights[mask]
        )
        scores = scores @ affine[:, :-1].T + affine[:, -1]
        matrix = affine[:, :-1] @ matrix
        matrix[:, -1] += affine[:, -1]
    # Centring changes no posterior. It makes the top score a measure of how well any accent fits.
    matrix = matrix - matrix.mean(axis=0)
    scores = scores - scores.mean(axis=1, keepdims=True)
    half_weight_frames = fit_half_weight_frames(
        scores[is_labelled],
        frame_counts[is_labelled],
        labels[is_labelled],
        sample_weights[is_labelled],
    )
    scores *= (frame_counts / (frame_counts + half_weight_frames))[:, None]
    scores = scores[is_whole]
    cosine_scorer = None
    if extractor.has_multiple_rows:  # one row per utterance is too few for a covariance
        cosine_scorer, similarities = _fit_cosine_scorer(
            features, labels[is_whole], folds, compute_scores
        )
        scores = np.array(list(map(replace_top_score, scores, similarities)))
    return LinearFit(matrix, moments, half_weight_frames, cosine_scorer, scores)


def _fit_cosine_scorer(
    features: Features, labels: Ints, folds: dict[str, int], compute_scores: HeldOutScorer
) -> tuple[CosineScorer, list[float]]:
    """Return a scorer of whole utterances, and each one's similarity with its fold held out."""
    weights = _compute_sample_weights(features, labels, np.ones(len(labels), bool))
    selected = _sample_utterances(features, labels, weights, _MAX_COSINE_VALUES)
    training = replace(features, utterances=[features.utterances[index] for index in selected])
    weights = _compute_sample_weights(training, labels[selected], np.ones(len(selected), bool))
    samples = [
        LabelledEmbedding(embedding, label, utterance.speaker, folds[utterance.speaker], weight)
        for (utterance, embedding), label, weight in zip(
            training, labels[selected].tolist(), weights.tolist(), strict=True
        )
    ]
    scorer, scorers_by_fold = cross_validate_cosine_scorer(samples, compute_scores)
    similarities = []
    for utterance, embedding in features:
        fold = folds[utterance.speaker]
        scores = compute_scores(embedding, fold)
        similarities.append(scorers_by_fold.get(fold, scorer).compute_similarity(embedding, scores))
    return scorer, similarities


def _cross_validate(
    features: Features,
    labels: Ints,
    is_whole: Mask,
    folds: dict[str, int],
    extractor: EmbeddingExtractor,
    penalty: float,
    threads: int,
    temporary_dir: Path,
) -> tuple[Floats, Floats | None, HeldOutScorer]:
    """Fit one ridge classifier on all folds, and one without each fold.

    `labels` (-1 for none) and `is_whole` (false for a crop) have one entry per utterance. Return
    the first classifier's matrix, the moments, and a function that scores with the others.
    """
    all_weights = _compute_sample_weights(features, labels, is_whole)
    selected = _sample_utterances(features, labels, all_weights, _MAX_TRAINING_VALUES)
    training = replace(features, utterances=[features.utterances[index] for index in selected])
    sample_weights = _compute_sample_weights(training, labels[selected], is_whole[selected])
    moments = _compute_moments(training, sample_weights) if extractor.has_multiple_rows else None

    row_counts = [utterance.frame_count for utterance in training.utterances]
    row_utterances = np.repeat(selected, row_counts)
    row_labels = labels[row_utterances]
    row_is_whole = is_whole[row_utterances]
    row_weights = sample_weights.repeat(row_counts)
    utterance_folds = np.array([folds[utterance.speaker] for utterance in features.utterances])
    row_folds = utterance_folds[row_utterances]
    fold_ids = np.unique(row_folds).tolist()
    if len(fold_ids) < 2:
        raise PyaccentError(
            f"{features.path} has too few speakers for cross-validation: all are in one fold. "
            "Add speakers."
        )
    training_masks = [row_folds != fold_id for fold_id in [0, *fold_ids]]  # folds count from 1
    # Crops get the same total weight in every accent. Otherwise their added noise would be
    # evidence for the accents with little speech.
    crop_weight = extractor.crop_plan.weight_fraction
    regression_weights = compute_class_balanced_weights(2 * row_labels + row_is_whole, row_weights)
    regression_weights *= np.where(row_is_whole, 1 - crop_weight, crop_weight)
    vectors = (_expand_vectors(embedding[:, 1:], moments) for _, embedding in training)
    with _store_rows_on_disk(vectors, temporary_dir) as read_rows:
        matrix, *fold_matrices = fit_ridge_classifiers(
            read_rows, row_labels, training_masks, penalty, threads, regression_weights, row_weights
        )

    matrices_by_fold = dict(zip(fold_ids, fold_matrices, strict=True))

    def compute_scores(embedding: Floats, fold: int) -> Floats:
        _, vector = _pool_embedding(embedding, moments)
        return matrices_by_fold.get(fold, matrix) @ vector

    return matrix, moments, compute_scores


def _compute_sample_weights(features: Features, labels: Ints, is_whole: Mask) -> Floats:
    """Return each utterance's weight, which caps its speaker's fraction of the accent's rows.

    Crops have weight 1, since `make_embeddings` draws equally many from an accent's speakers.
    """
    speakers = np.array([utterance.speaker for utterance in features.utterances])
    row_counts = np.array([utterance.frame_count for utterance in features.utterances])
    weights = np.ones(len(labels))
    for label in np.unique(labels[is_whole]):
        mask = is_whole & (labels == label)
        weights[mask] = compute_capped_speaker_weights(speakers[mask], row_counts[mask])
    return weights


def _compute_moments(features: Features, sample_weights: Floats) -> Floats:
    """Return the weighted mean and standard deviation of the embeddings' vectors, (2, dim)."""
    pairs = zip(sample_weights.tolist(), features, strict=True)
    sums = np.asarray(
        sum(weight * accumulate_cmvn_stats(rows[:, 1:]) for weight, (_, rows) in pairs)
    )
    mean, mean_square = sums[:, :-1] / sums[0, -1]
    deviation = np.sqrt(np.maximum(mean_square - mean**2, 0)) + 1e-6
    return np.array([mean, deviation], np.float32)


@contextmanager
def _store_rows_on_disk(
    matrices: Iterable[Floats], directory: Path
) -> Iterator[Callable[[slice], Floats]]:
    """Concatenate `matrices` in a temporary file, and yield a thread-safe reader of row slices."""
    with tempfile.TemporaryFile(dir=directory) as file:
        for matrix in matrices:
            file.write(matrix.astype(np.float32).tobytes())
        file.flush()
        dim = matrix.shape[1]
        row_bytes = dim * np.dtype(np.float32).itemsize

        def read_slice(rows: slice) -> Floats:
            byte_count = row_bytes * (rows.stop - rows.start)
            buffer = os.pread(file.fileno(), byte_count, row_bytes * rows.start)
            return np.frombuffer(buffer, np.float32).reshape(-1, dim)

        yield read_slice


def _sample_utterances(
    features: Features, labels: Ints, sample_weights: Floats, max_value_count: int
) -> Ints:
    """Return the indices of the utterances to train on, drawn in proportion to their weights."""
    max_rows_per_accent = max_value_count // features.dim // (labels.max() + 1)
    shuffled = np.random.default_rng(0).permutation(np.flatnonzero(labels >= 0))
    priorities = np.arange(1, len(shuffled) + 1) / sample_weights[shuffled]
    row_counts = defaultdict[int, int](int)
    selected = []
    for index in shuffled[np.argsort(priorities, kind="stable")].tolist():
        if row_counts[labels[index]] < max_rows_per_accent:
            row_counts[labels[index]] += features.utterances[index].frame_count
            selected.append(index)
    return np.sort(selected)

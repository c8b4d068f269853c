"""Open-set scoring: how closely speech matches the nearest of a classifier's accents.

A linear classifier's top score grows with an embedding's norm, which is often large for an
unfamiliar accent. Dividing by the norm gives a multiple of the cosine between the embedding and the
classifier's weights. The norm is taken after within-class covariance normalisation (WCCN), which
suppresses the speaker, the channel and the text.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pyaccent.accent.embeddings import pool_embedding
from pyaccent.accent.novelty import NoveltyDetector
from pyaccent.arrays import Floats
from pyaccent.errors import convert_parse_errors
from pyaccent.io.tables import read_features, read_file, write_matrix
from pyaccent.io.text import read_json, write_json
from pyaccent.metrics.classification import compute_class_balanced_weights

COSINE_MATRIX_FILE = "cosine.mat"

_METADATA_FILE = "cosine.json"
_EXCERPT_ROW_COUNTS = 2, 4, 8, 15  # of the excerpts that a DurationModel is fitted on
_LONG_DURATION_QUANTILE = 0.95  # of those excerpts' durations; the model is not extrapolated
_SHORT_SPEECH_FACTOR = 0.5
_MIN_EXPECTED_COSINE = 0.02  # keeps the divisor positive where the accents are inseparable

# Returns the scores, (accents,), of an embedding by a classifier that was trained without a fold.
HeldOutScorer = Callable[[Floats, int], Floats]


class LabelledEmbedding(NamedTuple):
    embedding: Floats  # (rows, 1 + dim)
    label: int  # the index of its accent
    speaker: str
    fold: int
    weight: float  # of each row, within the accent


class DurationModel(NamedTuple):
    """The expected cosine of a new speaker, which noise lowers in short speech.

    It is linear in log duration between two points, and constant outside them.
    """

    frame_counts: Sequence[float] = (1, 1)
    cosines: Sequence[float] = (1, 1)

    @classmethod
    def fit(cls, frame_counts: Floats, cosines: Floats) -> DurationModel:
        """Fit a line of non-negative slope by least squares."""
        log_counts = np.log(frame_counts)
        centred = log_counts - log_counts.mean()
        slope = max(0, centred @ cosines / (centred @ centred + 1e-6))
        ends = np.quantile(frame_counts, [0, _LONG_DURATION_QUANTILE])
        end_cosines = cosines.mean() + slope * (np.log(ends) - log_counts.mean())
        return cls(ends.tolist(), np.maximum(end_cosines, _MIN_EXPECTED_COSINE).tolist())

    def predict_cosine(self, frame_count: float) -> float:
        return float(np.interp(np.log(frame_count), np.log(self.frame_counts), self.cosines))


@dataclass(frozen=True)
class CosineScorer:
    """Normalises a linear classifier's top score by the embedding's norm and duration."""

    gaussian: NoveltyDetector  # the mean of the accents' means, and the within-class covariance
    duration_model: DurationModel = DurationModel()

    @classmethod
    def fit(cls, samples: Sequence[LabelledEmbedding]) -> CosineScorer:
        """Estimate the means and the covariance from the rows of `samples`."""
        row_counts = [len(sample.embedding) for sample in samples]
        vectors = np.vstack([sample.embedding[:, 1:] for sample in samples])
        _, labels = np.unique([sample.label for sample in samples], return_inverse=True)
        labels = labels.repeat(row_counts)
        weights = np.repeat([sample.weight for sample in samples], row_counts)
        weights = compute_class_balanced_weights(labels, weights).astype(np.float32)
        class_weights = (labels == np.arange(labels.max() + 1)[:, None]) * weights
        means = class_weights @ vectors / class_weights.sum(axis=1, keepdims=True)
        gaussian = NoveltyDetector.fit(vectors - means[labels], weights)
        return cls(replace(gaussian, mean=means.mean(axis=0)))

    def compute_cosine(self, vector: Floats, scores: Floats) -> float:
        """Return the top of the centred `scores`, divided by the Mahalanobis norm of `vector`."""
        offset = vector - self.gaussian.mean
        norm = np.sqrt(offset @ self.gaussian.apply_precision(offset)) + 1e-9
        return float((scores.max() - scores.mean()) / norm)

    def compute_similarity(self, embedding: Floats, scores: Floats) -> float:
        """Return the cosine of `embedding`, relative to the one expected at its duration."""
        frame_count, vector = pool_embedding(embedding)
        return self.compute_cosine(vector, scores) / self.duration_model.predict_cosine(frame_count)

    def write(self, directory: Path) -> None:
        write_matrix(directory / COSINE_MATRIX_FILE, self.gaussian.to_matrix())
        write_json(directory / _METADATA_FILE, self.duration_model._asdict())

    @classmethod
    def read(cls, directory: Path) -> CosineScorer:
        rows = read_file(directory / COSINE_MATRIX_FILE, read_features)
        with convert_parse_errors(directory / _METADATA_FILE):
            metadata = read_json(directory / _METADATA_FILE)
            duration_model = DurationModel(metadata["frame_counts"], metadata["cosines"])
        return cls(NoveltyDetector.from_matrix(rows), duration_model)


def fit_duration_model(
    samples: Sequence[LabelledEmbedding],
    scorers_by_fold: Mapping[int, CosineScorer],
    compute_scores: HeldOutScorer,
    short_speech_factor: float = _SHORT_SPEECH_FACTOR,
) -> DurationModel:
    """Fit on excerpts of each speaker's `samples`, scored by a scorer that excludes their fold.

    `short_speech_factor` scales the cosine at the shortest duration. Below 1, it makes short speech
    less often `unknown`: a sentence seldom shows that an accent is another one.
    """
    embeddings_by_speaker = defaultdict[tuple[str, int, int], list[Floats]](list)
    for sample in samples:
        embeddings_by_speaker[sample.speaker, sample.label, sample.fold].append(sample.embedding)
    observations = []
    for (_, _, fold), embeddings in embeddings_by_speaker.items():
        rows = np.vstack(embeddings)
        for row_count in sorted({min(count, len(rows)) for count in _EXCERPT_ROW_COUNTS}):
            frame_count, vector = pool_embedding(rows[:row_count])
            scores = compute_scores(rows[:row_count], fold)
            observations.append((frame_count, scorers_by_fold[fold].compute_cosine(vector, scores)))
    model = DurationModel.fit(*np.array(observations).T)
    short_cosine, long_cosine = model.cosines
    return model._replace(cosines=[short_speech_factor * short_cosine, long_cosine])


def cross_validate_cosine_scorer(
    samples: Sequence[LabelledEmbedding], compute_scores: HeldOutScorer
) -> tuple[CosineScorer, dict[int, CosineScorer]]:
    """Return a scorer that is fitted on all `samples`, and for each fold one without that fold."""
    scorers_by_fold = {
        fold: CosineScorer.fit([sample for sample in samples if sample.fold != fold] or samples)
        for fold in sorted({sample.fold for sample in samples})
    }
    duration_model = fit_duration_model(samples, scorers_by_fold, compute_scores)
    return replace(CosineScorer.fit(samples), duration_model=duration_model), {
        fold: replace(scorer, duration_model=duration_model)
        for fold, scorer in scorers_by_fold.items()
    }


def replace_top_score(scores: Floats, similarity: float) -> Floats:
    """Offset `scores`, (accents,), so that the highest is `similarity`. No posterior changes."""
    return scores - scores.max() + similarity

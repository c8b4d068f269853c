"""The cosine scorer behind `unknown`, and its effect on a linear system's scores."""

from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import mahalanobis
from sklearn.decomposition import PCA

from pyaccent.accent.linear import LinearSystem
from pyaccent.accent.open_set import (
    CosineScorer,
    DurationModel,
    LabelledEmbedding,
    cross_validate_cosine_scorer,
)

DIM = 24


def draw_embedding(rng, label, row_count=16):
    """Return rows of 100 frames. The last axis has a large speaker effect, and no accent."""
    speaker_offset = 10 * rng.normal() * np.eye(DIM)[-1]
    vectors = rng.normal(size=(row_count, DIM)) + 2 * np.eye(DIM)[label] + speaker_offset + 5
    return np.insert(vectors, 0, 100, axis=1).astype(np.float32)


def compute_scores(embedding, fold=0):
    """The ideal linear classifier: each accent's score is the mean along its axis."""
    return embedding[:, 1:4].mean(axis=0)


@pytest.fixture
def samples():
    rng = np.random.default_rng(0)
    return [
        LabelledEmbedding(draw_embedding(rng, index % 3), index % 3, f"s{index}", index % 4, 1.0)
        for index in range(120)
    ]


def test_the_norm_matches_the_within_class_distance_of_scikit_learn(samples):
    class_rows = [
        np.vstack([item.embedding[:, 1:] for item in samples[label::3]]) for label in range(3)
    ]
    means = np.array([rows.mean(axis=0) for rows in class_rows])
    residuals = np.vstack([rows - rows.mean(axis=0) for rows in class_rows]).astype(float)
    deviations = residuals.std(axis=0)
    precision = PCA(DIM // 2).fit(residuals / deviations).get_precision()
    scorer = CosineScorer.fit(samples)
    for vector in samples[0].embedding[:, 1:]:
        norm = mahalanobis(vector / deviations, means.mean(axis=0) / deviations, precision / DIM)
        cosine = scorer.compute_cosine(vector, np.array([6.0, 3.0, 3.0]))
        assert cosine == pytest.approx(2 / norm, rel=2e-3)


def test_similarity_is_1_for_long_speech_higher_for_short_and_low_for_another_accent(samples):
    scorer, _ = cross_validate_cosine_scorer(samples, compute_scores)
    rng = np.random.default_rng(1)

    def draw_similarities(label, row_count):
        embeddings = (draw_embedding(rng, label, row_count) for _ in range(100))
        return np.array(
            [scorer.compute_similarity(item, compute_scores(item)) for item in embeddings]
        )

    assert draw_similarities(0, 2).mean() == pytest.approx(2, abs=0.3)
    assert draw_similarities(0, 60).mean() == pytest.approx(1, abs=0.15)
    assert draw_similarities(7, 16).max() < 0.5 < draw_similarities(1, 16).min()


def test_the_duration_model_neither_falls_nor_extrapolates():
    frame_counts = np.repeat([200.0, 800.0], 10)
    rising = DurationModel.fit(frame_counts, np.repeat([0.1, 0.3], 10))
    predictions = [rising.predict_cosine(count) for count in (10, 400, 1e6)]
    assert predictions == pytest.approx([0.1, 0.2, 0.3])
    assert DurationModel.fit(frame_counts, np.repeat([0.3, 0.1], 10)).cosines == [0.2, 0.2]
    assert min(DurationModel.fit(np.full(5, 300.0), np.full(5, -0.1)).cosines) > 0


def test_a_stored_scorer_sets_the_top_score_and_keeps_the_differences(samples):
    scorer, _ = cross_validate_cosine_scorer(samples, compute_scores)
    matrix = np.random.default_rng(2).normal(size=(3, DIM + 1))
    LinearSystem(Path(), list("abc"), matrix, 100, "", None, cosine_scorer=scorer).write(Path())
    embedding = samples[0].embedding
    scores = LinearSystem.read(Path()).compute_scores(embedding)
    plain_scores = LinearSystem(Path(), list("abc"), matrix, 100, "", None).compute_scores(
        embedding
    )
    raw_scores = matrix @ np.append(embedding[:, 1:].mean(axis=0), 1)
    assert scores.max() == pytest.approx(scorer.compute_similarity(embedding, raw_scores), rel=1e-4)
    assert np.diff(scores) == pytest.approx(np.diff(plain_scores), abs=1e-4)


def test_constant_embeddings_give_finite_similarities():
    embedding = np.ones((3, 1 + DIM), np.float32)
    samples = [LabelledEmbedding(embedding, i % 2, f"s{i}", i // 2, 1.0) for i in range(4)]
    scorer, _ = cross_validate_cosine_scorer(samples, compute_scores)
    assert np.isfinite(scorer.compute_similarity(2 * embedding, np.arange(2)))

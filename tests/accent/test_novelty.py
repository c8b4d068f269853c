"""The novelty detector, and its effect on a linear system's scores."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.decomposition import PCA

from pyaccent.accent.linear import LinearSystem
from pyaccent.accent.novelty import NoveltyDetector

DIM = 12


@pytest.fixture
def vectors():
    rng = np.random.default_rng(0)
    return rng.normal(size=(2000, DIM)) @ rng.normal(size=(DIM, DIM)) + 5


def test_distances_match_the_probabilistic_pca_of_scikit_learn(vectors):
    NoveltyDetector.fit(vectors, np.ones(len(vectors))).write(Path())
    detector = NoveltyDetector.read(Path())
    standardised = (vectors - vectors.mean(axis=0)) / vectors.std(axis=0)
    precision = PCA(DIM // 2).fit(standardised).get_precision()
    expected = np.vecdot(standardised @ precision, standardised) / DIM
    actual = [detector.compute_distance(vector, 1000) for vector in vectors]
    np.testing.assert_allclose(actual, expected, rtol=2e-3)


def test_novel_speech_lowers_all_scores_equally_unless_it_is_short(vectors):
    detector = NoveltyDetector.fit(vectors, np.ones(len(vectors))).normalise_distances(5)
    matrix = np.random.default_rng(1).normal(size=(3, DIM + 1))

    def compute_offsets(frame_count, vector):
        embedding = np.append(frame_count, vector)[None]
        systems = [
            LinearSystem(Path(), list("abc"), matrix, 0, "", None, novelty)
            for novelty in (detector, None)
        ]
        return systems[0].compute_scores(embedding) - systems[1].compute_scores(embedding)

    novel_vector = vectors[0] + 4 * vectors.std(axis=0)
    assert compute_offsets(500, vectors[0]) == pytest.approx([0, 0, 0])
    assert compute_offsets(500, novel_vector) == pytest.approx([-20, -20, -20])
    assert compute_offsets(20, novel_vector) == pytest.approx([0, 0, 0])

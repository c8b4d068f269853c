"""Ridge classifiers against scikit-learn."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge

from pyaccent.accent.ridge import fit_ridge_classifiers
from pyaccent.metrics.classification import compute_class_balanced_weights


def fit_reference(vectors, labels, alpha):
    return Ridge(alpha).fit(vectors, np.eye(3)[labels], compute_class_balanced_weights(labels))


@given(st.integers(0, 999), st.sampled_from([5, 90]), st.floats(0.05, 5))
def test_ridge_matches_scikit_learn_with_fewer_or_more_dimensions_than_vectors(seed, dim, penalty):
    rng = np.random.default_rng(seed)
    labels = np.arange(40) % 5 % 3
    subset = np.arange(40) > rng.integers(20)
    vectors = rng.normal(3, 1, (40, dim)) + labels[:, None]
    (actual,) = fit_ridge_classifiers(vectors.astype("f4").__getitem__, labels, [subset], penalty)
    mean_variance = (
        np.cov(vectors.T, aweights=compute_class_balanced_weights(labels), ddof=0).trace() / dim
    )
    reference = fit_reference(vectors[subset], labels[subset], penalty * mean_variance)
    expected = np.column_stack([reference.coef_, reference.intercept_])
    np.testing.assert_allclose(actual, expected, atol=2e-3)


def test_ridge_reads_vectors_in_blocks_and_fits_each_subset():
    rng = np.random.default_rng(0)
    labels = np.arange(700) % 3
    vectors = (rng.normal(size=(700, 7000)) + 0.05 * labels[:, None]).astype("f4")
    subsets = [np.arange(700) % 4 != fold for fold in range(2)]
    block_sizes = []

    def read_vectors(rows):
        block_sizes.append(len(vectors[rows]))
        return vectors[rows]

    matrices = fit_ridge_classifiers(read_vectors, labels, subsets, 1.5, threads=2)
    assert max(block_sizes) < 350
    alpha = 1.5 * vectors.var(axis=0).mean()
    for subset, matrix in zip(subsets, matrices, strict=True):
        reference = fit_reference(vectors[subset], labels[subset], alpha)
        np.testing.assert_allclose(matrix[:, :-1], reference.coef_, atol=2e-5)

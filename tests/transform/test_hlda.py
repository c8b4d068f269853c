import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from pyaccent.transform.hlda import ClassStats, estimate_hlda


def compute_subspace_similarity(rows, other_rows):
    """Return the cosine of the largest principal angle between two row spaces."""
    basis = np.linalg.qr(rows.T)[0]
    other_basis = np.linalg.qr(other_rows.T)[0]
    return np.linalg.svd(basis.T @ other_basis, compute_uv=False).min()


@pytest.mark.parametrize("seed", range(5))
def test_hlda_recovers_a_variance_subspace_that_lda_misses(seed):
    """The classes share their mean, and differ only in their variances along two directions."""
    rng = np.random.default_rng(seed)
    classes = np.repeat(np.arange(12), 2000)
    stddevs = np.ones((12, 8))
    stddevs[:, :2] = np.exp(rng.normal(0, 0.8, (12, 2)))
    mixing = rng.normal(size=(8, 8))
    frames = rng.normal(0, stddevs[classes]) @ mixing.T
    true_subspace = np.eye(8)[:2]
    hlda, _ = estimate_hlda(ClassStats.from_frames(frames, classes, 12), 2, 20, 1.0)
    lda_rows = LinearDiscriminantAnalysis().fit(frames, classes).scalings_[:, :2].T
    assert compute_subspace_similarity(hlda @ mixing, true_subspace) > 0.99
    assert compute_subspace_similarity(lda_rows @ mixing, true_subspace) < 0.8


@given(st.integers(0, 10_000), st.integers(1, 5))
def test_hlda_starts_from_lda_and_never_lowers_the_likelihood(seed, dim):
    rng = np.random.default_rng(seed)
    classes = np.repeat(np.arange(7), 150)
    frames = rng.normal(rng.normal(size=(7, 6))[classes], rng.uniform(0.5, 2, (7, 6))[classes])
    stats = ClassStats.from_frames(frames, classes, 8)  # one class is empty
    lda_rows = LinearDiscriminantAnalysis(solver="eigen").fit(frames, classes).scalings_[:, :dim].T
    assert compute_subspace_similarity(estimate_hlda(stats, dim, 0, 10.0)[0], lda_rows) > 0.9999
    _, likelihoods = estimate_hlda(stats, dim, 10, 10.0)
    assert np.diff(likelihoods).min() > -1e-9
    assert likelihoods[-1] > likelihoods[0]


@given(st.integers(0, 10_000), st.integers(0, 40))
def test_incremental_statistics_equal_direct_sums(seed, split_index):
    rng = np.random.default_rng(seed)
    frames = rng.normal(size=(40, 3))
    classes = rng.integers(0, 9, 40)
    stats = ClassStats.from_frames(frames[:split_index], classes[:split_index], 10)
    stats.accumulate_frames(frames[split_index:], classes[split_index:])
    one_hot = np.eye(10)[classes]
    assert np.array_equal(stats.occupancy, one_hot.sum(axis=0))
    assert np.allclose(stats.mean_accumulator, one_hot.T @ frames)
    assert np.allclose(
        stats.covariance_accumulator, np.einsum("tc,ti,tj->cij", one_hot, frames, frames)
    )

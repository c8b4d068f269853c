import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.mixture import GaussianMixture

from pyaccent.gmm.kmeans import init_gmm_by_kmeans
from pyaccent.gmm.model import DiagGmm, GmmStats
from pyaccent.gmm.scorer import GmmScorer
from pyaccent.gmm.update import update_ebw, update_ml
from tests.support import make_random_gmm, sample_gmm_frames

SEEDS = st.integers(0, 10_000)


def convert_to_sklearn(gmm: DiagGmm):
    reference = GaussianMixture(gmm.num_gaussians, covariance_type="diag")
    reference.weights_ = gmm.weights
    reference.means_ = gmm.means
    reference.covariances_ = gmm.variances
    reference.precisions_cholesky_ = gmm.variances**-0.5
    return reference


def accumulate_frames(gmm, frames, weights=None) -> GmmStats:
    return GmmScorer([gmm]).accumulate_stats([(frames, weights, None)])


@given(
    SEEDS,
    st.integers(1, 40),
    st.integers(1, 60),
    st.sampled_from([1, 30]),
    st.sampled_from([0, 500]),
)
def test_scores_equal_scikit_learns_even_for_outliers(
    seed, num_gaussians, dim, outlier_scale, offset
):
    rng = np.random.default_rng(seed)
    gmms = [make_random_gmm(rng, num_gaussians, dim).shift_means(offset) for _ in range(3)]
    frames = (sample_gmm_frames(gmms[0], 50, rng) - offset) * outlier_scale + offset
    scorer = GmmScorer(gmms)
    for gmm, log_likelihoods, best_indices in zip(
        gmms,
        scorer.compute_log_likelihoods(frames),
        scorer.find_best_gaussians(frames),
        strict=True,
    ):
        reference = convert_to_sklearn(gmm)
        np.testing.assert_allclose(
            log_likelihoods, reference.score_samples(frames.astype(float)), 2e-5, 1e-3
        )
        assert (best_indices == reference.predict(frames.astype(float))).mean() > 0.95


@given(SEEDS, st.sampled_from([3, 700, 3000]), st.sampled_from([4, 600]))
def test_statistics_equal_scikit_learns_posteriors(seed, frame_count, num_gaussians):
    rng = np.random.default_rng(seed)
    gmm = make_random_gmm(rng, num_gaussians, 12)
    frames = sample_gmm_frames(gmm, frame_count, rng)
    weights = rng.random(frame_count, "f")
    posteriors = convert_to_sklearn(gmm).predict_proba(frames.astype(float)) * weights[:, None]
    stats = accumulate_frames(gmm, frames, weights)
    np.testing.assert_allclose(stats.occupancy, posteriors.sum(axis=0), 1e-4, 1e-3)
    np.testing.assert_allclose(stats.mean_accumulator, posteriors.T @ frames, 1e-3, 1e-2)
    np.testing.assert_allclose(stats.variance_accumulator, posteriors.T @ frames**2, 1e-3, 2e-2)


@given(SEEDS, st.integers(1, 12))
def test_em_never_lowers_the_likelihood(seed, num_gaussians):
    rng = np.random.default_rng(seed)
    frames = sample_gmm_frames(make_random_gmm(rng), 600, rng)
    variance_floor = np.full(5, 0.01)
    gmm = init_gmm_by_kmeans(frames, num_gaussians, 2, variance_floor, rng)
    likelihoods = []
    for _ in range(8):
        stats = accumulate_frames(gmm, frames)
        likelihoods.append(stats.log_likelihood / len(frames))
        gmm = update_ml(gmm, stats, variance_floor)
    assert np.diff(likelihoods).min() > -1e-5


def test_kmeans_and_em_recover_the_generating_gaussians():
    rng = np.random.default_rng(0)
    true_gmm = DiagGmm(
        np.array([0.3, 0.7]), np.array([[-3.0, 0], [3, 1]]), np.array([[1, 0.2], [2, 1.0]])
    )
    frames = sample_gmm_frames(true_gmm, 20_000, rng)
    gmm = init_gmm_by_kmeans(frames, 2, 5, np.full(2, 1e-3), rng)
    for _ in range(10):
        gmm = update_ml(gmm, accumulate_frames(gmm, frames), 1e-3)
    by_weight = gmm.weights.argsort()
    for name in ("weights", "means", "variances"):
        np.testing.assert_allclose(
            getattr(gmm, name)[by_weight], getattr(true_gmm, name), atol=0.07
        )


@given(SEEDS, st.floats(0.01, 5))
def test_ebw_keeps_variances_positive_and_is_stationary_at_equal_statistics(seed, e):
    rng = np.random.default_rng(seed)
    gmm = make_random_gmm(rng)
    numerator = accumulate_frames(gmm, sample_gmm_frames(gmm, 20, rng))
    denominator = accumulate_frames(gmm, 3 * sample_gmm_frames(gmm, 300, rng))
    assert update_ebw(gmm, numerator, denominator, e).variances.min() > 0
    assert update_ebw(gmm, denominator, denominator, e).means == pytest.approx(gmm.means)

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.mixture import GaussianMixture

from pyaccent.gmm.am_diag_gmm import AmDiagGmm, get_split_targets
from pyaccent.gmm.am_scorer import AmGmmScorer
from pyaccent.gmm.model import DiagGmm, GmmStats
from pyaccent.gmm.update import update_map
from pyaccent.transform.mllr import MllrEstimator, build_regression_classes
from tests.support import make_random_gmm

GMM_SIZES = st.lists(st.integers(1, 40), min_size=1, max_size=6)


def convert_to_sklearn(gmm: DiagGmm):
    reference = GaussianMixture(gmm.num_gaussians, covariance_type="diag")
    reference.weights_ = gmm.weights
    reference.means_ = gmm.means
    reference.precisions_cholesky_ = gmm.variances**-0.5
    return reference


@given(GMM_SIZES, st.integers(1, 45), st.integers(1, 200))
def test_likelihoods_and_statistics_match_scikit_learn(gmm_sizes, dim, pair_count):
    rng = np.random.default_rng(pair_count)
    gmms = [make_random_gmm(rng, size, dim) for size in gmm_sizes]
    features = rng.normal(size=(50, dim))
    frame_indices = rng.integers(50, size=pair_count)
    pdf_ids = rng.integers(len(gmms), size=pair_count)
    weights = rng.random(pair_count)
    am_gmm = AmDiagGmm.from_gmms(gmms)
    scorer = AmGmmScorer(am_gmm)
    log_likelihoods = scorer.compute_log_likelihoods(features, frame_indices, pdf_ids)
    stats = scorer.accumulate_stats(features, frame_indices, pdf_ids, weights)
    for pdf_id in set(pdf_ids):
        has_pdf = pdf_ids == pdf_id
        frames = features[frame_indices[has_pdf]]
        reference = convert_to_sklearn(gmms[pdf_id])
        expected = reference.score_samples(frames)
        np.testing.assert_allclose(log_likelihoods[has_pdf], expected, atol=5e-3, rtol=1e-4)
        posteriors = reference.predict_proba(frames) * weights[has_pdf, None]
        np.testing.assert_allclose(
            stats.variance_accumulator[am_gmm.gaussian_to_pdf == pdf_id],
            posteriors.T @ frames**2,
            atol=0.02,
        )


@given(st.integers(0, 100), st.sampled_from([1e-4, 1, 1e3]), st.sampled_from([1, 30, 300]))
def test_likelihoods_are_precise_in_any_units_and_on_outliers(seed, unit, frame_spread):
    rng = np.random.default_rng(seed)
    gmm = make_random_gmm(rng, 12, 39)
    units = unit * rng.uniform(0.1, 1, 39)
    gmm = DiagGmm(gmm.weights, (gmm.means + 100) * units, gmm.variances * units**2)
    features = ((frame_spread * rng.normal(size=(20, 39)) + 100) * units).astype(np.float32)
    scorer = AmGmmScorer(AmDiagGmm.from_gmms([gmm]))
    log_likelihoods = scorer.compute_log_likelihoods(features, np.arange(20), np.zeros(20, int))
    expected = convert_to_sklearn(gmm).score_samples(features.astype(float))
    np.testing.assert_allclose(log_likelihoods, expected, atol=0.01, rtol=2e-4)


def test_a_gaussian_of_constant_frames_wins_on_those_frames_only():
    rng = np.random.default_rng(0)
    speech_gmm = make_random_gmm(rng, 20, 39)
    constant_frame = rng.normal(size=(1, 39)) * 3
    silence_gmm = DiagGmm(np.ones(1), constant_frame, np.full((1, 39), 1e-8))
    scorer = AmGmmScorer(AmDiagGmm.from_gmms([speech_gmm, silence_gmm]))
    features = np.vstack([constant_frame, speech_gmm.means])
    frame_indices, pdf_ids = np.indices((len(features), 2)).reshape(2, -1)
    scores = scorer.compute_log_likelihoods(features, frame_indices, pdf_ids).reshape(-1, 2)
    assert scores.argmax(axis=1).tolist() == [1] + [0] * 20


@given(GMM_SIZES, st.integers(1, 70))
def test_splitting_preserves_the_mean_of_each_pdf(gmm_sizes, split_target):
    rng = np.random.default_rng(split_target)
    am_gmm = AmDiagGmm.from_gmms([make_random_gmm(rng, size) for size in gmm_sizes])
    split_model = am_gmm.split_gaussians(np.full(len(am_gmm), split_target), rng)
    assert split_model.gaussians_per_pdf.tolist() == [max(size, split_target) for size in gmm_sizes]
    for old, new in zip(am_gmm, split_model, strict=True):
        np.testing.assert_allclose(new.weights @ new.means, old.weights @ old.means, atol=1e-9)


def test_split_targets_are_proportional_to_weights_within_limits():
    targets = get_split_targets(41, np.array([1, 3, 8, 0.0]), np.array([99, 99, 8, 99]))
    assert targets.tolist() == [8, 24, 8, 1]


def test_map_weights_the_prior_as_tau_frames():
    prior = DiagGmm(np.array([0.5, 0.5]), np.zeros((2, 1)), np.ones((2, 1)))
    data_gmm = DiagGmm(prior.weights, np.full((2, 1), 4.0), np.full((2, 1), 3.0))
    adapted = update_map(prior, GmmStats.from_gmm(data_gmm, np.array([10.0, 0])), 10, 20)
    np.testing.assert_allclose(adapted.means[:, 0], [2, 0])
    np.testing.assert_allclose(adapted.variances[:, 0], [(1 + 3) / 2 + 2**2, 1])
    np.testing.assert_allclose(adapted.weights, [2 / 3, 1 / 3])


def test_mllr_recovers_each_class_transform_and_adapts_unobserved_gaussians():
    rng = np.random.default_rng(0)
    am_gmm = AmDiagGmm.from_gmms(
        [make_random_gmm(rng, 10, 3).shift_means(20 * (pdf % 2)) for pdf in range(9)]
    )
    means = am_gmm.gaussians.means
    is_odd_pdf = (am_gmm.gaussian_to_pdf % 2 == 1)[:, None]
    true_means = np.where(is_odd_pdf, means @ rng.normal(size=(3, 3)), means + 2)
    counts = 100.0 * (np.arange(90) % 3 > 0)
    stats = GmmStats(counts, counts[:, None] * true_means, np.zeros_like(true_means))
    classes = build_regression_classes(am_gmm, np.arange(9) < 8, 1)
    adapted = MllrEstimator(am_gmm, classes).adapt_means(stats, tau=0.1)
    np.testing.assert_allclose(adapted.gaussians.means[:80], true_means[:80], atol=0.05)
    np.testing.assert_array_equal(adapted.gaussians.means[80:], means[80:])

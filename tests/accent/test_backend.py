"""Score normalisation, fusion, priors and rejection, on random scores."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from pyaccent.accent.backend import Backend, BackendOptions, fit_backend
from pyaccent.accent.calibration import fit_half_weight_frames
from pyaccent.accent.score_tables import AccentScores


def make_noisy_scores(
    margins, utterance_count=3000, class_count=4
) -> tuple[AccentScores, np.ndarray]:
    """Return the scores of one system for each of `margins`, and the true labels.

    A margin is added to the true class's unit-variance score. Class i has a prior of about i + 1.
    """
    rng = np.random.default_rng(0)
    priors = np.arange(1, class_count + 1) / sum(range(class_count + 1))
    labels = rng.choice(class_count, utterance_count, p=priors)
    one_hot = np.eye(class_count)[labels]
    values = np.stack([margin * one_hot + rng.normal(size=one_hot.shape) for margin in margins], 1)
    return AccentScores(list("abcd")[:class_count], ["x"] * len(margins), values), labels


def fit_with_one_utterance_per_speaker(scores, labels, **options) -> Backend:
    return fit_backend(scores, labels, np.arange(len(labels)), BackendOptions(**options))


def test_fusion_weights_match_logistic_regression():
    scores, labels = make_noisy_scores([1.0, 0.5], class_count=2)
    backend = fit_with_one_utterance_per_speaker(scores, labels)
    score_differences = backend.normalise_scores(scores.values) @ [-1, 1]
    reference = LogisticRegression(C=1e6, fit_intercept=False, class_weight="balanced")
    reference.fit(score_differences, labels)
    np.testing.assert_allclose(backend.weights, reference.coef_[0], rtol=0.01)


def test_the_backend_removes_offsets_ignores_an_anticorrelated_system_and_applies_priors():
    scores, labels = make_noisy_scores([1.5, -1.0])
    scores.values[:, 0, 0] += 5
    backend = fit_with_one_utterance_per_speaker(scores, labels)
    assert backend.weights[1] == 0
    is_correct = backend.compute_posteriors(scores.values).argmax(axis=1) == labels
    assert min(is_correct[labels == label].mean() for label in range(4)) > 0.65

    with_priors = fit_with_one_utterance_per_speaker(scores, labels, priors="estimated")
    np.testing.assert_allclose(np.exp(with_priors.log_priors), [0.1, 0.2, 0.3, 0.4], atol=0.02)
    is_correct_with_priors = with_priors.compute_posteriors(scores.values).argmax(axis=1) == labels
    assert is_correct_with_priors.mean() > is_correct.mean()


def test_selection_drops_an_uninformative_system_and_rejection_stays_within_abstain():
    labels = np.arange(900) % 3
    margins = np.array([0, 1.5, 1.2])[:, None]
    values = np.random.default_rng(0).normal(size=(900, 3, 3)) + margins * np.eye(3)[labels, None]
    scores = AccentScores(list("abc"), list("xyz"), values, (True,) * 3)
    backend = fit_with_one_utterance_per_speaker(
        scores, labels, select=True, abstain=2, false_rejection=0
    )
    assert backend.weights[0] == 0 < backend.weights[2] < backend.weights[1]
    posteriors = backend.compute_posteriors(values)
    correct_scores = values[posteriors.argmax(axis=1) == labels]
    decisions = [backend.choose_accent(row) for row in correct_scores]
    assert decisions.count("unknown") / len(decisions) == pytest.approx(0.01, abs=0.009)


def test_a_harmful_or_constant_system_gets_a_weight_of_exactly_zero():
    scores, labels = make_noisy_scores([1, -1, 0])
    scores.values[:, 2] = 5
    weights = fit_with_one_utterance_per_speaker(scores, labels).weights
    first_system = AccentScores(scores.accents, ["x"], scores.values[:, :1])
    (expected,) = fit_with_one_utterance_per_speaker(first_system, labels).weights
    assert weights[0] == pytest.approx(expected, abs=1e-5)
    assert weights[1:].tolist() == [0, 0]


def test_error_free_scores_are_not_scaled_by_duration():
    scores, labels = make_noisy_scores([12], utterance_count=200)
    frame_counts = np.linspace(50, 2000, 200)
    assert fit_half_weight_frames(scores.values[:, 0], frame_counts, labels, np.ones(200)) == 0


def draw_linear_scores(rng, labels, margin=3.0) -> AccentScores:
    """Return one linear system's centred scores of 4 accents. The label 4 is none of them."""
    values = rng.normal(size=(len(labels), 1, 4)) + margin * np.eye(5, 4)[labels, None]
    return AccentScores(list("abcd"), ["x"], values - values.mean(-1, keepdims=True), (True,))


def measure_rejection_rate(backend, scores) -> float:
    return np.mean([backend.choose_accent(row) == "unknown" for row in scores.values])


@pytest.mark.parametrize("speaker_count", [32, 60, 400])
def test_by_default_other_accents_are_rejected_at_under_5_percent_of_new_speakers(speaker_count):
    rng = np.random.default_rng(0)
    labels = np.arange(speaker_count) % 4
    in_set_rates = []
    other_rates = []
    for _ in range(40):
        backend = fit_with_one_utterance_per_speaker(draw_linear_scores(rng, labels), labels)
        in_set_scores = draw_linear_scores(rng, np.arange(100) % 4)
        in_set_rates.append(measure_rejection_rate(backend, in_set_scores))
        other_scores = draw_linear_scores(rng, np.full(20, 4))
        other_rates.append(measure_rejection_rate(backend, other_scores))
    assert 0.02 < np.mean(in_set_rates) < 0.05
    assert np.mean(other_rates) > 0.25


def test_too_few_speakers_give_no_minimum_score():
    labels = np.arange(20) % 4
    scores = draw_linear_scores(np.random.default_rng(0), labels)
    assert fit_with_one_utterance_per_speaker(scores, labels).min_scores == (None,)


def test_the_minimum_score_follows_its_system_and_a_threshold_replaces_it():
    scores, labels = make_noisy_scores([0.5, 2.0], utterance_count=400)
    scores = AccentScores(scores.accents, ["gmm", "linear"], scores.values, (False, True))
    fit_with_one_utterance_per_speaker(scores, labels).write(Path())
    backend = Backend.read(Path())
    assert backend.min_scores[0] is None
    assert backend.select_systems([1]).min_scores == backend.min_scores[1:]
    low_scores = np.array([[0, 0, 0, 0], [-1, -9, -9, -9]]) + backend.min_scores[1]
    assert backend.choose_accent(low_scores) == "unknown"
    assert backend.replace_threshold(0.5).choose_accent(low_scores) == "a"

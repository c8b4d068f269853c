"""The logistic regression that gives word confidences."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression

from pyaccent.asr.confidence import fit_confidence_weights, predict_confidences

WORD_COUNT = 600


@given(st.integers(0, 999))
def test_confidence_weights_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    features = np.column_stack([np.ones(WORD_COUNT), rng.normal(size=(WORD_COUNT, 3))])
    is_correct = rng.random(WORD_COUNT) < predict_confidences(features, [1, 1, -0.5, 0])
    reference = LogisticRegression(tol=1e-8).fit(features[:, 1:], is_correct)
    expected = [*reference.intercept_, *reference.coef_[0]]
    assert fit_confidence_weights(features, is_correct) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("is_correct", [True, False])
def test_confidence_weights_stay_finite_when_all_words_have_one_label(is_correct):
    rng = np.random.default_rng(0)
    features = np.column_stack([np.ones(WORD_COUNT), rng.normal(size=(WORD_COUNT, 3))])
    weights = fit_confidence_weights(features, np.full(WORD_COUNT, is_correct))
    smoothed_log_odds = np.log((WORD_COUNT + 0.5) / 0.5) * (1 if is_correct else -1)
    assert weights == pytest.approx([smoothed_log_odds, 0, 0, 0], abs=1e-3)

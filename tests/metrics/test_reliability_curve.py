"""The reliability curve against scikit-learn's calibration curve."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.calibration import calibration_curve

from pyaccent.metrics.classification import LabelledDecision, compute_reliability_curve


@given(st.integers(0, 999))
def test_the_reliability_curve_matches_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    probabilities = rng.uniform(0.1, 1, 200)
    is_correct = rng.random(200) < probabilities
    decisions = [
        LabelledDecision(
            "", f"speaker{index}", "a", "", "a" if is_correct[index] else "b", probability
        )
        for index, probability in enumerate(probabilities)
    ]
    expected_accuracies, expected_means = calibration_curve(is_correct, probabilities, n_bins=10)
    _, mean_probabilities, accuracies = compute_reliability_curve(decisions).T
    np.testing.assert_allclose(mean_probabilities, expected_means)
    np.testing.assert_allclose(accuracies, expected_accuracies)

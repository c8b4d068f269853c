"""The paired permutation test, against enumeration and the sign test."""

import itertools

import numpy as np
import pytest
from scipy.stats import binomtest

from pyaccent.metrics.paired import compute_paired_p_value


@pytest.mark.parametrize("mean_difference", [0, 1, 3])
@pytest.mark.parametrize("error_weight", [1, 100 / 7])
def test_the_p_value_of_few_speakers_is_exact(mean_difference, error_weight):
    rng = np.random.default_rng(mean_difference)
    errors_a = rng.poisson(20, 12)
    errors_b = rng.poisson(20 + mean_difference, 12)
    differences = errors_a - errors_b
    signs = np.array(list(itertools.product([-1, 1], repeat=12)))
    expected = np.mean(np.abs(signs @ differences) >= abs(differences.sum()))
    actual = compute_paired_p_value(error_weight * errors_a, error_weight * errors_b)
    assert actual == pytest.approx(expected)


def test_the_p_value_of_many_unit_differences_is_the_sign_test_and_is_reproducible():
    errors_a = np.arange(100) < 58
    p_value = compute_paired_p_value(errors_a, ~errors_a)
    assert p_value == pytest.approx(binomtest(58, 100).pvalue, abs=0.01)
    assert compute_paired_p_value(~errors_a, errors_a) == p_value


@pytest.mark.parametrize(
    ("errors_a", "errors_b"),
    [([], []), ([3], [9]), ([1, 2], [1, 2]), ([1, 2], [1, 7]), ([0.1, 0.2, 0], [0, 0, 0.3])],
)
def test_the_p_value_is_1_without_evidence_of_a_difference(errors_a, errors_b):
    assert compute_paired_p_value(errors_a, errors_b) == 1

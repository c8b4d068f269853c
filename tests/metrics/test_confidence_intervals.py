"""Confidence intervals over few speakers: exact values, and coverage in seeded simulations."""

from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binomtest

from pyaccent.metrics.classification import evaluate_predictions
from pyaccent.report.comparison import (
    ACCENT_ERRORS_FILE,
    WORD_ERRORS_FILE,
    ErrorCount,
    compare_results,
    write_error_counts,
)

TRIAL_COUNT = 200
MIN_COVERAGE = 0.92  # 95%, less two standard errors of the simulation


def compute_difference_intervals(file_name, counts_a, counts_b):
    """Return the (low, high) interval of each metric's difference."""
    for directory, counts in {"a": counts_a, "b": counts_b}.items():
        Path(directory).mkdir(exist_ok=True)
        write_error_counts(Path(directory, file_name), counts)
    table, _ = compare_results(Path("a"), Path("b"))
    return [tuple(map(float, row[7].split(" to "))) for row in table.rows]


@pytest.mark.parametrize("predictions", ["abc", "abx", "xxx"])
def test_one_speaker_per_accent_gives_the_exact_binomial_interval(predictions):
    result = evaluate_predictions(list("abc") * 10, list(predictions) * 10, list("123") * 10)
    expected = 100 * np.array(binomtest(3 - predictions.count("x"), 3).proportion_ci())
    assert result.accuracy_interval == pytest.approx(expected)
    assert result.balanced_interval == pytest.approx(expected)


def test_the_lower_bound_is_below_100_with_no_errors():
    result = evaluate_predictions(list("ab") * 50, list("ab") * 50, list(map(str, range(100))))
    assert result.balanced_interval == pytest.approx((100 * 0.025 ** (1 / 100), 100))


@pytest.mark.parametrize(
    ("speaker_counts", "recalls", "clip_count"),
    [
        ([1, 1, 1], [0.6, 0.7, 0.8], 10),
        ([3, 3], [0.95, 0.9], 1),
        ([2, 5, 40], [0.3, 0.6, 0.95], 4),
    ],
)
def test_accuracy_intervals_cover_the_true_value(speaker_counts, recalls, clip_count):
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(len(recalls)), speaker_counts)
    means = np.array(recalls)[labels]
    true_labels = labels.repeat(clip_count).astype(str)
    speakers = np.arange(len(labels)).repeat(clip_count).astype(str).tolist()
    expected = 100 * np.array([means.mean(), np.mean(recalls)])
    covered_count = np.zeros(2)
    for _ in range(TRIAL_COUNT):
        is_correct = rng.random(len(true_labels)) < rng.beta(means, 1 - means).repeat(clip_count)
        result = evaluate_predictions(
            true_labels.tolist(), np.where(is_correct, true_labels, "x").tolist(), speakers
        )
        low, high = np.transpose([result.accuracy_interval, result.balanced_interval])
        covered_count += (low <= expected) & (expected <= high)
    assert min(covered_count / TRIAL_COUNT) >= MIN_COVERAGE


@pytest.mark.parametrize(
    ("file_name", "item_count"), [(ACCENT_ERRORS_FILE, 1), (WORD_ERRORS_FILE, 100)]
)
@pytest.mark.parametrize(("speaker_count", "min_margin"), [(1, 100), (3, 5)])
def test_a_difference_is_uncertain_when_few_speakers_agree(
    file_name, item_count, speaker_count, min_margin
):
    counts = [
        ErrorCount("s", "test", f"s{index}", f"l{index}", item_count, 0)
        for index in range(speaker_count)
    ]
    for low, high in compute_difference_intervals(file_name, counts, counts):
        assert -low == high >= min_margin


@pytest.mark.parametrize("speaker_count", [2, 4])
def test_wer_difference_intervals_cover_the_true_value(speaker_count):
    rng = np.random.default_rng(0)
    covered_count = 0
    for _ in range(TRIAL_COUNT // 2):
        word_counts = rng.integers(50, 400, speaker_count)
        rates = rng.uniform(0.2, 0.4, speaker_count)
        changed_rates = rates + rng.normal(-0.03, 0.04, speaker_count)
        counts_a, counts_b = (
            [
                ErrorCount(
                    "s",
                    "test",
                    f"s{index}",
                    "all",
                    word_counts[index],
                    rng.binomial(word_counts[index], rate),
                )
                for index, rate in enumerate(system_rates)
            ]
            for system_rates in (rates, changed_rates)
        )
        ((low, high),) = compute_difference_intervals(WORD_ERRORS_FILE, counts_a, counts_b)
        covered_count += low <= -3 <= high
    assert covered_count / (TRIAL_COUNT // 2) >= MIN_COVERAGE

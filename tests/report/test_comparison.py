"""The paired comparison of two reports' per-speaker error counts."""

import functools
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, balanced_accuracy_score

from pyaccent.report.comparison import (
    ACCENT_ERRORS_FILE,
    WORD_ERRORS_FILE,
    ErrorCount,
    compare_results,
    write_error_counts,
)


def compare_error_counts(file_name, counts_a, counts_b):
    for directory, counts in {"a": counts_a, "b": counts_b}.items():
        Path(directory).mkdir()
        write_error_counts(Path(directory, file_name), counts)
    return compare_results(Path("a"), Path("b"))


def test_accuracies_match_scikit_learn():
    rng = np.random.default_rng(0)
    speakers = rng.integers(40, size=300)
    labels = np.minimum(speakers % 5, 2)
    predictions_by_system = [
        np.where(rng.random(300) < accuracy, labels, (labels + 1) % 3) for accuracy in (0.5, 0.8)
    ]
    counts_by_system = [
        [
            ErrorCount("s", "dev", str(speaker), str(label), 1, label != prediction)
            for speaker, label, prediction in zip(speakers, labels, predictions, strict=True)
        ]
        for predictions in predictions_by_system
    ]
    table, _ = compare_error_counts(ACCENT_ERRORS_FILE, *counts_by_system)
    speaker_weights = 1 / np.bincount(speakers)[speakers]
    balanced_score = functools.partial(balanced_accuracy_score, sample_weight=speaker_weights)
    for row, score in zip(table.rows, (accuracy_score, balanced_score), strict=True):
        expected = [100 * score(labels, predictions) for predictions in predictions_by_system]
        value_a, value_b, difference = map(float, row[4:7])
        assert [value_a, value_b] == pytest.approx(expected, abs=0.006)
        assert difference == pytest.approx(expected[1] - expected[0], abs=0.006)
        low, high = map(float, row[7].split(" to "))
        assert 0 < low < difference - 3
        assert difference + 3 < high < 60
        assert float(row[8]) < 0.001


def build_word_error_counts(system, *words_and_errors):
    return [
        ErrorCount(system, "test", f"s{index}", "all", word_count, error_count)
        for index, (word_count, error_count) in enumerate(words_and_errors)
    ]


def test_only_speakers_with_equal_word_counts_are_paired():
    counts_a = build_word_error_counts("tri", (10, 1), (30, 3), (50, 50))
    counts_a += build_word_error_counts("sat", (10, 1))
    counts_b = build_word_error_counts("tri", (10, 2), (30, 0), (49, 0))
    table, unpaired_systems = compare_error_counts(WORD_ERRORS_FILE, counts_a, counts_b)
    assert table.rows[0][:7] == ["tri", "test", "wer", 2, "10.00", "5.00", "-5.00"]
    assert unpaired_systems == ["sat on test"]

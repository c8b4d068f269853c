"""Accuracy, balanced accuracy and the confusion matrix, against scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import accuracy_score, confusion_matrix, recall_score

from pyaccent.metrics.classification import evaluate_predictions


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("abcx")), min_size=1))
def test_metrics_match_scikit_learn(pairs):
    true_labels, predictions = zip(*pairs, strict=True)
    result = evaluate_predictions(
        true_labels, predictions, [str(index) for index in range(len(pairs))]
    )
    recall = recall_score(
        true_labels, predictions, labels=sorted(set(true_labels)), average="macro"
    )
    assert result.accuracy == pytest.approx(100 * accuracy_score(true_labels, predictions))
    assert result.balanced_accuracy == pytest.approx(100 * recall)
    expected = confusion_matrix(true_labels, predictions, labels=[*result.labels, "unused"])
    assert (result.confusion_matrix == expected[: len(set(true_labels)), :-1]).all()


def test_intervals_count_speakers_and_not_utterances():
    true_labels = ["a"] * 100
    predictions = ["a", "b"] * 50
    speakers = [str(index) for index in range(100)]
    single = evaluate_predictions(true_labels, predictions, speakers)
    np.testing.assert_allclose(single.accuracy_interval, (40.2, 59.8), atol=1.5)  # binomial
    repeated = evaluate_predictions(true_labels * 20, predictions * 20, speakers * 20)
    assert repeated.balanced_interval == pytest.approx(single.balanced_interval)

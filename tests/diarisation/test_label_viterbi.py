"""The Viterbi search over frame labels, against exhaustive search."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyaccent.diarisation.viterbi import find_best_labels

FRAME_COUNT = 6
LABEL_COUNT = 3


@given(st.integers(0, 1000), st.floats(0, 4))
def test_the_viterbi_path_has_the_maximum_score(seed, switch_penalty):
    rng = np.random.default_rng(seed)
    log_likelihoods = rng.normal(size=(FRAME_COUNT, LABEL_COUNT)).astype(np.float32)
    all_paths = np.indices([LABEL_COUNT] * FRAME_COUNT).reshape(FRAME_COUNT, -1).T

    def score_paths(paths):
        switch_counts = (np.diff(paths) != 0).sum(axis=-1)
        totals = log_likelihoods[np.arange(FRAME_COUNT), paths].sum(axis=-1)
        return totals - switch_penalty * switch_counts

    best_path = find_best_labels(log_likelihoods, switch_penalty)
    assert score_paths(best_path) == pytest.approx(score_paths(all_paths).max(), abs=1e-4)

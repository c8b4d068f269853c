"""The choice of the LM weight from the costs on dev."""

import numpy as np
import pytest

from pyaccent.asr.lattice_scoring import LatticeScorer


@pytest.mark.parametrize(("plateau_cost", "expected_range"), [(998, (14, 14)), (950, (100, 260))])
def test_a_large_lm_weight_needs_a_clear_gain(monkeypatch, plateau_cost, expected_range):
    def compute_cost(lm_weight):
        return plateau_cost if lm_weight >= 100 else 1000 + min(abs(lm_weight - 14), 20)

    def evaluate_grid(self, references, grid):
        return np.array([[compute_cost(weights.lm_weight) for weights in row] for row in grid])

    monkeypatch.setattr(LatticeScorer, "_evaluate_grid", evaluate_grid)
    weights = LatticeScorer([], None, 1).tune_weights({}, by_consensus=False)
    assert expected_range[0] <= weights.lm_weight <= expected_range[1]

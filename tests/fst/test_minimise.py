from pathlib import Path

import kaldifst
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pyaccent.fst.files import encode_vector_fst
from pyaccent.fst.minimise import minimise_encoded
from pyaccent.fst.model import Arcs, Fst


def make_redundant_fst(rng, num_classes=5, num_copies=6):
    """Return a connected, cyclic, deterministic FST in which most states have equivalent ones."""
    num_states = num_classes * num_copies
    source, label = np.divmod(np.arange(2 * num_states), 2)
    target_class = rng.integers(num_classes, size=(num_classes, 2))[source % num_classes, label]
    target = np.where(
        label,
        target_class + num_classes * rng.integers(num_copies, size=len(target_class)),
        source + 1,
    )
    costs = rng.integers(2, size=(num_classes, 2))[source % num_classes, label].astype(float)
    costs[rng.integers(len(costs))] += rng.integers(2)
    final_costs = np.tile([1, *rng.choice([np.inf, 1], num_classes - 1)], num_copies).astype(
        np.float32
    )
    return Fst(
        np.array([0]),
        final_costs,
        Arcs.from_columns(source, target % num_states, label + 1, label, costs),
    )


def compute_path_cost(fst, labels):
    state = fst.start_states[0]
    total_cost = 0
    for label in labels:
        (arc,) = np.flatnonzero((fst.arcs.source == state) & (fst.arcs.ilabel == label))
        state = fst.arcs.target[arc]
        total_cost += fst.arcs.cost[arc]
    return total_cost + fst.final_costs[state]


@given(st.integers(0, 2**32 - 1))
def test_minimisation_preserves_costs_and_matches_openfst_state_count(seed):
    rng = np.random.default_rng(seed)
    original = make_redundant_fst(rng)
    minimal = minimise_encoded(original)
    for length in range(40):
        labels = rng.integers(1, 3, length)
        assert compute_path_cost(minimal, labels) == compute_path_cost(original, labels)
    reference_state_counts = []
    for fst in (original, minimal):
        Path("fst").write_bytes(encode_vector_fst(fst.to_stored_fst()))
        reference = kaldifst.StdVectorFst.read("fst")
        kaldifst.minimize_encoded(reference)
        reference_state_counts.append(reference.num_states)
    assert reference_state_counts == [minimal.num_states] * 2

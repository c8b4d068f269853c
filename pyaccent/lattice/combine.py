"""The union and the concatenation of lattices."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyaccent.arrays import Array, Floats, compute_offsets
from pyaccent.lattice.model import Lattice
from pyaccent.lattice.paths import compute_total_costs


def union_lattices(
    lattices: Sequence[Lattice], arc_costs: Sequence[Floats], secondary_weight: float = 1
) -> tuple[Lattice, Floats]:
    """Return the union of `lattices` and its arc costs, for system combination (Xu et al., 2011).

    Under `arc_costs`, the first lattice is normalised to a total probability of 1, and each other
    to `secondary_weight`. A single lattice is returned unchanged.
    """
    if len(lattices) == 1:
        return lattices[0], arc_costs[0]
    # The lattices share only the start state and the final state.
    state_offsets = compute_offsets(np.array([lattice.num_states - 2 for lattice in lattices]))
    id_offsets = compute_offsets(np.array([len(lattice.transition_ids) for lattice in lattices]))
    final_state = int(state_offsets[-1]) + 1
    arc_tables: list[tuple[Array, ...]] = []
    for index, (lattice, costs) in enumerate(zip(lattices, arc_costs, strict=False)):
        leaves_start = lattice.source == 0
        enters_final = lattice.target == lattice.num_states - 1
        source = np.where(leaves_start, 0, lattice.source + state_offsets[index])
        target = np.where(enters_final, final_state, lattice.target + state_offsets[index])
        # Weight pushing: the probabilities of each state's arcs then sum to one.
        backward_costs = compute_total_costs(lattice, costs, backward=True)
        pushed_costs = costs + backward_costs[lattice.target] - backward_costs[lattice.source]
        pushed_costs -= np.log(secondary_weight if index else 1) * leaves_start
        starts = id_offsets[index] + lattice.string_offsets[:-1]
        arc_tables.append(
            (source, target, lattice.word, pushed_costs, starts, lattice.string_lengths)
        )
    columns = map(np.concatenate, zip(*arc_tables, strict=True))
    source, target, words, pushed_costs, starts, lengths = columns
    strings = np.concatenate([lattice.transition_ids for lattice in lattices]), starts, lengths
    union = Lattice.from_arcs(
        (source, target), words, (pushed_costs, 0 * pushed_costs), strings, 0, final_state
    )
    return union, union.compute_arc_costs(0)


def concatenate_lattices(lattices: Sequence[Lattice]) -> Lattice:
    """Return one lattice in which each of `lattices` starts at the previous one's final state."""
    state_offsets = compute_offsets(np.array([lattice.num_states - 1 for lattice in lattices]))
    shifts = np.repeat(state_offsets[:-1], [lattice.num_arcs for lattice in lattices])
    source = np.concatenate([lattice.source for lattice in lattices]) + shifts
    target = np.concatenate([lattice.target for lattice in lattices]) + shifts
    words = np.concatenate([lattice.word for lattice in lattices])
    graph_costs = np.concatenate([lattice.graph_cost for lattice in lattices])
    acoustic_costs = np.concatenate([lattice.acoustic_cost for lattice in lattices])
    transition_ids = np.concatenate([lattice.transition_ids for lattice in lattices])
    lengths = np.concatenate([lattice.string_lengths for lattice in lattices])
    strings = transition_ids, compute_offsets(lengths), lengths
    final_state = int(state_offsets[-1])
    return Lattice.from_arcs(
        (source, target), words, (graph_costs, acoustic_costs), strings, 0, final_state
    )

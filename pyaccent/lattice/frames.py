"""A lattice indexed by (frame, pdf) pairs, for acoustic rescoring and pdf posteriors."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pyaccent.arrays import Floats, Ints
from pyaccent.jit import kernel
from pyaccent.jit.containers import get_or_insert, make_hash_table
from pyaccent.lattice.model import Lattice


@dataclass(frozen=True)
class FrameLattice:
    """A lattice whose strings hold indices of distinct (frame, pdf) pairs, not transition ids."""

    lattice: Lattice
    frames: Ints  # (num_pairs,)
    pdfs: Ints  # (num_pairs,)

    @classmethod
    def from_lattice(cls, lattice: Lattice, pdf_of_id: Ints) -> FrameLattice:
        """Index the pairs of `lattice`. `pdf_of_id` maps transition ids to pdf ids."""
        state_times = lattice.compute_state_times()
        num_pairs = -1
        capacity = len(lattice.transition_ids) // 64 + 1
        pair_ids = np.empty_like(lattice.transition_ids)
        while num_pairs < 0:  # start small: most pairs repeat, and a small table is faster
            capacity *= 4
            frames, pdfs = np.empty((2, capacity + 1), np.int32)
            num_pairs = _index_pairs(
                lattice,
                state_times,
                pdf_of_id,
                make_hash_table(capacity),
                capacity,
                pair_ids,
                frames,
                pdfs,
            )
        return cls(
            lattice._replace(transition_ids=pair_ids),
            frames[:num_pairs].copy(),
            pdfs[:num_pairs].copy(),
        )

    def sum_by_arc(self, pair_values: Floats) -> Floats:
        """Return, for each arc, the sum of `pair_values` over its pairs."""
        sums = np.empty(self.lattice.num_arcs)
        _sum_by_arc(self.lattice, np.ascontiguousarray(pair_values, float), sums)
        return sums

    def sum_by_pair(self, arc_values: Floats) -> Floats:
        """Return, for each pair, the sum of `arc_values` over the arcs that contain it."""
        sums = np.zeros(len(self.frames))
        _sum_by_pair(self.lattice, arc_values, sums)
        return sums


@kernel
def _index_pairs(
    lattice: Lattice,
    state_times: Ints,
    pdf_of_id: Ints,
    pair_table: Ints,
    capacity: int,
    pair_ids: Ints,
    frames: Ints,
    pdfs: Ints,
) -> int:
    """Fill `frames` and `pdfs` with the distinct pairs, and `pair_ids` with each id's pair.

    Return the number of pairs, or -1 if it reaches `capacity`.
    """
    num_pairs = 0
    for arc in range(lattice.num_arcs):
        frame_offset = state_times[lattice.source[arc]] - lattice.string_offsets[arc]
        for index in range(lattice.string_offsets[arc], lattice.string_offsets[arc + 1]):
            frames[num_pairs] = frame_offset + index
            pdfs[num_pairs] = pdf_of_id[lattice.transition_ids[index]]
            key = ((frame_offset + index) << 32) + pdfs[num_pairs]
            pair_ids[index] = get_or_insert(pair_table, key, num_pairs)
            num_pairs += pair_ids[index] == num_pairs
            if num_pairs == capacity:
                return -1
    return num_pairs


@kernel
def _sum_by_arc(lattice: Lattice, pair_values: Floats, sums: Floats) -> None:
    for arc in range(lattice.num_arcs):
        total = 0.0
        for index in range(lattice.string_offsets[arc], lattice.string_offsets[arc + 1]):
            total += pair_values[lattice.transition_ids[index]]
        sums[arc] = total


@kernel
def _sum_by_pair(lattice: Lattice, arc_values: Floats, sums: Floats) -> None:
    for arc in range(lattice.num_arcs):
        for index in range(lattice.string_offsets[arc], lattice.string_offsets[arc + 1]):
            sums[lattice.transition_ids[index]] += arc_values[arc]

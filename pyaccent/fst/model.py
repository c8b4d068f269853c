"""A weighted transducer in the tropical semiring, as arrays. Label 0 is epsilon."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from io import BufferedReader
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pyaccent.arrays import Array, Floats, Ints, compute_offsets, expand_ranges
from pyaccent.errors import PyaccentError
from pyaccent.fst.files import StoredFst, StoredWeights, read_openfst


class Arcs(NamedTuple):
    """A table of arcs. Each field has shape (num_arcs,)."""

    source: Ints
    target: Ints
    ilabel: Ints
    olabel: Ints
    cost: Floats

    @classmethod
    def from_columns(cls, *columns: ArrayLike) -> Arcs:
        """Build arcs from the five fields, as int32 and float32. Scalars are broadcast."""
        arrays = np.broadcast_arrays(*map(np.atleast_1d, columns))
        return cls._make(array.astype(dtype) for array, dtype in zip(arrays, "iiiif", strict=True))

    @classmethod
    def concatenate(cls, tables: Sequence[Arcs]) -> Arcs:
        return cls(*map(np.concatenate, zip(*tables, strict=True)))

    def take(self, selection: Array) -> Arcs:
        """Return the arcs that `selection`, a mask or an array of indices, selects."""
        return Arcs._make(column[selection] for column in self)


@dataclass(frozen=True)
class Fst:
    """One graph, or several disjoint graphs with a start state each. Arcs are unsorted."""

    start_states: Ints  # (num_graphs,)
    final_costs: Floats  # (num_states,): infinite for a non-final state
    arcs: Arcs

    @property
    def num_states(self) -> int:
        return len(self.final_costs)

    def sort_arcs(self, secondary_key: Array | None = None) -> tuple[Arcs, Ints]:
        """Return the arcs, stably sorted by source and then `secondary_key`, and their offsets.

        The arcs of state s are those from `offsets[s]` up to `offsets[s + 1]`.
        """
        keys = self.arcs.source.astype(np.int64) << 32
        order = np.argsort(keys if secondary_key is None else keys + secondary_key, kind="stable")
        out_degrees = np.bincount(self.arcs.source, minlength=self.num_states)
        return self.arcs.take(order), compute_offsets(out_degrees)

    def replace_arcs(self, num_new_states: int, arcs: Arcs) -> Fst:
        """Return a copy with only `arcs`, and with `num_new_states` non-final states appended."""
        new_final_costs = np.full(num_new_states, np.inf, np.float32)
        return Fst(self.start_states, np.append(self.final_costs, new_final_costs), arcs)

    def remove_unentered_states(self) -> Fst:
        """Return a renumbered FST without the non-start states that have no incoming arc."""
        entered_states = np.append(self.arcs.target, self.start_states)
        is_entered = np.bincount(entered_states, minlength=self.num_states) > 0
        state_map = (np.cumsum(is_entered) - 1).astype(np.int32)
        arcs = self.arcs.take(is_entered[self.arcs.source])
        arcs = arcs._replace(source=state_map[arcs.source], target=state_map[arcs.target])
        return Fst(state_map[self.start_states], self.final_costs[is_entered], arcs)

    def to_stored_fst(self, sort_by: str = "ilabel") -> StoredFst:
        """Return the form for writing, with each state's arcs sorted by "ilabel" or "olabel"."""
        arcs, arc_offsets = self.sort_arcs(getattr(self.arcs, sort_by))
        return StoredFst(
            arc_type="standard",
            start_state=int(self.start_states[0]),
            out_degrees=np.diff(arc_offsets),
            ilabel=arcs.ilabel,
            olabel=arcs.olabel,
            target=arcs.target,
            arc_weights=StoredWeights.from_costs(arcs.cost),
            final_weights=StoredWeights.from_costs(self.final_costs),
        )


def read_fst(stream: BufferedReader) -> Fst:
    """Read a non-empty binary FST with standard arcs."""
    fst = read_openfst(stream)
    if fst.arc_type != "standard":
        raise PyaccentError(
            f"this is a lattice ({fst.arc_type} arcs), not a graph. Check the argument order."
        )
    if fst.start_state < 0:
        raise PyaccentError("the FST has no start state. Rerun the step that wrote it.")
    source, _ = expand_ranges(fst.out_degrees, fst.out_degrees)
    arcs = Arcs.from_columns(
        source, fst.target, fst.ilabel, fst.olabel, fst.arc_weights.costs[:, 0]
    )
    return Fst(np.array([fst.start_state]), fst.final_weights.costs[:, 0].copy(), arcs)

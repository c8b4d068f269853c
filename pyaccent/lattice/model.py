"""A lattice: an acyclic graph with a word, two costs and a string of transition ids on each arc."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyaccent.arrays import Floats, Ints, compute_offsets
from pyaccent.errors import PyaccentError
from pyaccent.fst.files import gather_slices
from pyaccent.jit import kernel

_MIN_ARCS_FOR_THREADING = 20_000


class Lattice(NamedTuple):
    """Kaldi's CompactLattice as arrays, connected and topologically sorted.

    State 0 is the start, and the last state is the only final one. Every arc leads to a higher
    state, and arcs are sorted by source. A path is an array of arc indices.
    """

    num_states: int
    num_arcs: int
    source: Ints
    target: Ints
    word: Ints  # 0 is epsilon
    graph_cost: Floats  # costs of the language model, pronunciations and transitions
    acoustic_cost: Floats  # negative log-likelihoods, unscaled
    string_offsets: Ints  # (num_arcs + 1,): where each arc's string starts in `transition_ids`
    transition_ids: Ints  # the strings of all arcs, concatenated

    @classmethod
    def from_arcs(
        cls,
        endpoints: tuple[Ints, Ints],
        word: Ints,
        costs: tuple[Floats, Floats],
        strings: tuple[Ints, Ints, Ints],
        start_state: int,
        final_state: int,
    ) -> Lattice:
        """Build a lattice from the unsorted arcs on paths from `start_state` to `final_state`.

        `endpoints` is (source, target) and `costs` is (graph cost, acoustic cost). `strings` is an
        array of transition ids, and each arc's start and length in that array.
        """
        source, target = (np.ascontiguousarray(column, np.int32) for column in endpoints)
        num_states = 1 + int(max(source.max(initial=start_state), target.max(initial=final_state)))
        state_map = np.empty(num_states, np.int32)
        kept_arcs = np.empty(len(source), np.int32)
        buffers = _SortBuffers._make(
            [*np.zeros((3, num_states + 1), np.int32), np.empty(len(source), np.int32)]
        )
        num_arcs = _connect_and_sort(
            source,
            target,
            len(source),
            num_states,
            start_state,
            final_state,
            buffers,
            state_map,
            kept_arcs,
        )
        if num_arcs < 0:
            raise PyaccentError(
                "the lattice has a cycle. Check the graph that it was decoded with."
            )
        kept_arcs = kept_arcs[:num_arcs]
        transition_ids, starts, lengths = strings
        graph_costs, acoustic_costs = costs
        return cls(
            int(state_map[final_state]) + 1 if num_arcs else 1,
            num_arcs,
            state_map[source[kept_arcs]],
            state_map[target[kept_arcs]],
            word[kept_arcs].astype(np.int32, copy=False),
            graph_costs[kept_arcs].astype(np.float32, copy=False),
            acoustic_costs[kept_arcs].astype(np.float32, copy=False),
            compute_offsets(lengths[kept_arcs]),
            gather_slices(transition_ids, starts[kept_arcs], lengths[kept_arcs]),
        )

    def copy_arcs(
        self, copies: Sequence[tuple[int, int, int, float]], start_state: int, final_state: int
    ) -> Lattice:
        """Build a lattice from (source, target, index of the arc to copy, added graph cost)."""
        table = np.array(copies).reshape(-1, 4)
        source, target, original = table[:, :3].T.astype(int)
        costs = self.graph_cost[original] + table[:, 3], self.acoustic_cost[original]
        strings = self.transition_ids, self.string_offsets[original], self.string_lengths[original]
        words = self.word[original]
        return Lattice.from_arcs((source, target), words, costs, strings, start_state, final_state)

    def extract_sublattice(self, start_state: int, final_state: int) -> Lattice:
        """Return the lattice of the paths from `start_state` to `final_state`."""
        endpoints = self.source, self.target
        costs = self.graph_cost, self.acoustic_cost
        strings = self.transition_ids, self.string_offsets, self.string_lengths
        return Lattice.from_arcs(endpoints, self.word, costs, strings, start_state, final_state)

    @property
    def is_small(self) -> bool:
        """Whether processing it is mostly Python code, which holds the GIL."""
        return self.num_arcs < _MIN_ARCS_FOR_THREADING

    @property
    def string_lengths(self) -> Ints:
        """The number of transition ids, and so of frames, on each arc."""
        return np.diff(self.string_offsets)

    def compute_arc_costs(
        self, acoustic_scale: float, lm_scale: float = 1.0, penalty: float = 0.0
    ) -> Floats:
        """Return each arc's scaled cost, in float64. `penalty` is the word insertion penalty."""
        scaled = lm_scale * self.graph_cost.astype(
            float
        ) + acoustic_scale * self.acoustic_cost.astype(float)
        return scaled + penalty * (self.word > 0) if penalty else scaled

    def compute_state_times(self) -> Ints:
        """Return each state's frame index. The last is the number of frames."""
        state_times = np.zeros(self.num_states, np.int64)
        _fill_state_times(self, state_times)
        return state_times

    def get_path_words(self, path: Ints) -> Ints:
        """Return the word ids on the arcs `path`, without epsilons."""
        words = self.word[path]
        return words[words > 0]

    def get_path_alignment(self, path: Ints) -> Ints:
        """Return the transition ids on the arcs `path`, one per frame."""
        starts = self.string_offsets[path]
        return gather_slices(self.transition_ids, starts, self.string_offsets[path + 1] - starts)

    def compute_arc_offsets(self) -> Ints:
        """Return offsets such that state s has the arcs from `offsets[s]` to `offsets[s + 1]`."""
        return compute_offsets(np.bincount(self.source, minlength=self.num_states))


class _SortBuffers(NamedTuple):
    """Scratch arrays. The first three have num_states + 1 elements, which start as zero."""

    offsets: Ints  # of each state's arcs in `arcs_by_source`
    in_degrees: Ints  # counts only the arcs not yet visited
    state_order: Ints
    arcs_by_source: Ints


@kernel
def _connect_and_sort(
    source: Ints,
    target: Ints,
    num_arcs: int,
    num_states: int,
    start_state: int,
    final_state: int,
    buffers: _SortBuffers,
    state_map: Ints,
    kept_arcs: Ints,
) -> int:
    """Sort the states topologically (Kahn's algorithm), keeping those on a complete path.

    Write their new numbers to `state_map`, and their arcs, sorted by source, to `kept_arcs`.
    Return the number of arcs kept, or -1 if there is a cycle. Until the last loop, `state_map`
    holds 1 for an accessible state, and 2 for one that is also coaccessible.
    """
    offsets, in_degrees, state_order, arcs_by_source = buffers

    # Sort the arcs by source with a counting sort, and queue the states without incoming arcs.
    for arc in range(num_arcs):
        offsets[source[arc]] += 1
        in_degrees[target[arc]] += 1
    num_queued = 0
    for state in range(num_states):
        offsets[state + 1] += offsets[state]
        state_map[state] = state == start_state
        state_order[num_queued] = state
        num_queued += in_degrees[state] == 0
    for arc in range(num_arcs - 1, -1, -1):
        offsets[source[arc]] -= 1
        arcs_by_source[offsets[source[arc]]] = arc

    # Forward pass: order the states and find the accessible ones.
    for rank in range(num_states):
        if rank == num_queued:
            return -1
        state = state_order[rank]
        for index in range(offsets[state], offsets[state + 1]):
            next_state = target[arcs_by_source[index]]
            state_map[next_state] |= state_map[state]
            in_degrees[next_state] -= 1
            state_order[num_queued] = next_state
            num_queued += in_degrees[next_state] == 0

    # Backward pass: find the coaccessible ones, and collect their arcs at the end of `kept_arcs`.
    state_map[final_state] *= 2
    first_kept = num_arcs
    for rank in range(num_states - 1, -1, -1):
        state = state_order[rank]
        for index in range(offsets[state + 1] - 1, offsets[state] - 1, -1):
            if state_map[state] > 0 and state_map[target[arcs_by_source[index]]] == 2:
                state_map[state] = 2
                first_kept -= 1
                kept_arcs[first_kept] = arcs_by_source[index]
    for index in range(num_arcs - first_kept):
        kept_arcs[index] = kept_arcs[first_kept + index]

    num_kept_states = 0
    for rank in range(num_states):
        state = state_order[rank]
        is_kept = state_map[state] == 2
        state_map[state] = num_kept_states
        num_kept_states += is_kept
    return num_arcs - first_kept


@kernel
def _fill_state_times(lattice: Lattice, state_times: Ints) -> None:
    for arc in range(lattice.num_arcs):
        num_frames = lattice.string_offsets[arc + 1] - lattice.string_offsets[arc]
        state_times[lattice.target[arc]] = state_times[lattice.source[arc]] + num_frames

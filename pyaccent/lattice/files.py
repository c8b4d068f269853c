"""Reading Kaldi's Lattice and CompactLattice, and writing CompactLattice, in binary or text."""

from __future__ import annotations

from io import BufferedReader

import numpy as np

from pyaccent.arrays import Floats, Ints, compute_offsets, expand_ranges
from pyaccent.errors import PyaccentError
from pyaccent.fst.files import (
    MAX_COST,
    OPENFST_MAGIC,
    StoredFst,
    StoredWeights,
    encode_vector_fst,
    read_openfst,
)
from pyaccent.io.records import EncodedRecord
from pyaccent.io.tables import mark_multiline_reader
from pyaccent.io.text import read_line
from pyaccent.lattice.model import Lattice

_COMPACT_ARC_TYPE = "compactlattice44"
_SUPERFINAL_STATE = -1  # in text, the target of the arc that a final weight becomes


@mark_multiline_reader
def read_lattice(stream: BufferedReader) -> Lattice:
    """Read a binary or text lattice. If it has no complete path, the result has no arcs.

    Final weights become epsilon arcs to one superfinal state.
    """
    if stream.peek(1)[:1] != OPENFST_MAGIC[:1]:
        return _read_text_lattice(stream)
    fst = read_openfst(stream)
    if fst.arc_type == "standard":
        raise PyaccentError(
            "this is a graph (standard arcs), not a lattice. Check the argument order."
        )
    source, _ = expand_ranges(fst.out_degrees, fst.out_degrees)
    if fst.arc_type == _COMPACT_ARC_TYPE:
        transition_ids = fst.string_data
        starts = fst.arc_weights.string_starts
        lengths = fst.arc_weights.string_lengths
    else:
        transition_ids = fst.ilabel
        starts = np.arange(len(source))
        lengths = np.sign(fst.ilabel)

    final_states = np.flatnonzero(np.isfinite(fst.final_weights.costs[:, 0]))
    superfinal_state = len(fst.out_degrees)
    source = np.append(source, final_states)
    target = np.append(fst.target, np.full(len(final_states), superfinal_state))
    starts = np.append(starts, fst.final_weights.string_starts[final_states])
    lengths = np.append(lengths, fst.final_weights.string_lengths[final_states])
    return _build_validated_lattice(
        (source, target),
        np.append(fst.olabel, 0 * final_states),
        np.vstack([fst.arc_weights.costs, fst.final_weights.costs[final_states]]),
        (transition_ids, starts, lengths),
        max(fst.start_state, 0),
        superfinal_state,
    )


def _build_validated_lattice(
    endpoints: tuple[Ints, Ints],
    words: Ints,
    costs: Floats,
    strings: tuple[Ints, Ints, Ints],
    start_state: int,
    final_state: int,
) -> Lattice:
    """Like Lattice.from_arcs, for unchecked input. `costs` is (num_arcs, 2): graph, acoustic."""
    if not np.abs(costs).max(initial=0) <= MAX_COST:
        raise PyaccentError(
            f"an arc's cost is not finite, or exceeds {MAX_COST:g} in magnitude. "
            "Regenerate the lattice."
        )
    lattice = Lattice.from_arcs(
        endpoints, words, (costs[:, 0], costs[:, 1]), strings, start_state, final_state
    )
    if lattice.transition_ids.min(initial=0) < 0:
        raise PyaccentError(
            f"negative transition id {lattice.transition_ids.min()}. Regenerate the lattice."
        )
    return lattice


def _read_text_lattice(stream: BufferedReader) -> Lattice:
    """Read arcs and final weights up to an empty line. The first state listed is the start."""
    rows: list[tuple[float, ...]] = []
    transition_ids: list[int] = []
    state_map = {_SUPERFINAL_STATE: 0}  # the others are numbered in order of appearance
    if stream.peek(1)[:1] in b"\r\n":  # the rest of the key's line
        read_line(stream)
    while (line := read_line(stream)).strip():
        try:
            source, target, word, costs, string = _parse_text_line(line)
        except (ValueError, IndexError):
            excerpt = line.strip()[:60].decode(errors="replace")
            raise PyaccentError(f"expected an arc of a lattice and found {excerpt!r}.") from None
        source = state_map.setdefault(source, len(state_map))
        target = state_map.setdefault(target, len(state_map))
        rows.append((source, target, word, *costs, len(string)))
        transition_ids += string
    table = np.array(rows).reshape(-1, 6)
    sources, targets, words, lengths = table[:, [0, 1, 2, 5]].T.astype(int)
    strings = np.array(transition_ids, np.int32), compute_offsets(lengths)[:-1], lengths
    return _build_validated_lattice(
        (sources, targets), words, table[:, 3:5], strings, start_state=1, final_state=0
    )


def _parse_text_line(line: bytes) -> tuple[int, int, int, list[float], list[int]]:
    """Parse `source target [transition_id] word [weight]` or `final_state [weight]`.

    A weight is `graph_cost,acoustic_cost[,id_id_...]`. Return the source, target, word, costs and
    transition ids. Raise ValueError or IndexError for a malformed line.
    """
    fields = line.split()
    weight = fields.pop().split(b",") if b"," in fields[-1] else [b"0", b"0"]
    integers = [int(field) for field in fields]
    if len(integers) == 1:
        integers += [_SUPERFINAL_STATE, 0]
    source, target, *input_labels, word = integers
    weight_ids = map(int, b"".join(weight[2:]).replace(b"_", b" ").split())
    string = [label for label in (*input_labels, *weight_ids) if label]
    if not all(0 <= value < 2**31 for value in (source, word, *string)):
        raise ValueError
    return source, target, word, [float(cost) for cost in weight[:2]], string


def encode_lattice(lattice: Lattice, binary: bool = True) -> EncodedRecord:
    """Return `lattice` as a CompactLattice, for writing to an archive.

    A state's first epsilon arc to the final state is written as its final weight.
    """
    final_state = lattice.num_states - 1
    final_arcs = np.flatnonzero((lattice.target == final_state) & (lattice.word == 0))
    final_arcs = final_arcs[np.diff(lattice.source[final_arcs], prepend=-1) > 0]
    other_arcs = np.delete(np.arange(lattice.num_arcs), final_arcs)
    # The final state itself is written only if an arc still enters it.
    num_states = final_state + bool((lattice.target[other_arcs] == final_state).any())
    costs = np.column_stack([lattice.graph_cost, lattice.acoustic_cost])
    string_spans = np.array([lattice.string_offsets[:-1], lattice.string_lengths])
    final_costs = np.full((num_states, 2), np.inf)
    final_costs[final_state:] = 0
    final_costs[lattice.source[final_arcs]] = costs[final_arcs]
    final_string_spans = np.zeros((2, num_states), int)
    final_string_spans[:, lattice.source[final_arcs]] = string_spans[:, final_arcs]
    fst = StoredFst(
        arc_type=_COMPACT_ARC_TYPE,
        start_state=0 if num_states else -1,
        out_degrees=np.bincount(lattice.source[other_arcs], minlength=num_states),
        ilabel=lattice.word[other_arcs],
        olabel=lattice.word[other_arcs],
        target=lattice.target[other_arcs],
        arc_weights=StoredWeights(costs[other_arcs], *string_spans[:, other_arcs]),
        final_weights=StoredWeights(final_costs, *final_string_spans),
        string_data=lattice.transition_ids,
    )
    return EncodedRecord(encode_vector_fst(fst) if binary else _format_lattice(fst).encode())


def _format_lattice(fst: StoredFst) -> str:
    arc_weights = _format_weights(fst.arc_weights, fst.string_data)
    arc_offsets = compute_offsets(fst.out_degrees)
    lines = [""]  # ends the key's line
    for state, final_weight in enumerate(_format_weights(fst.final_weights, fst.string_data)):
        for arc in range(arc_offsets[state], arc_offsets[state + 1]):
            lines.append(f"{state}\t{fst.target[arc]}\t{fst.olabel[arc]}\t{arc_weights[arc]}")
        if not final_weight.startswith("inf"):
            lines.append(f"{state}\t{final_weight}")
    return "\n".join([*lines, "\n"])


def _format_weights(weights: StoredWeights, string_data: Ints) -> list[str]:
    """Return `graph_cost,acoustic_cost,id_id_...` for each weight."""
    texts = []
    for (graph_cost, acoustic_cost), start, length in zip(
        weights.costs.tolist(), weights.string_starts, weights.string_lengths, strict=True
    ):
        string = "_".join(map(str, string_data[start:][:length].tolist()))
        texts.append(f"{graph_cost:.7g},{acoustic_cost:.7g},{string}")
    return texts

"""Word errors as NIST's sclite counts them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyaccent.arrays import Floats, Ints, compute_offsets
from pyaccent.jit import FINITE_INFINITY, inline, kernel
from pyaccent.metrics.wer import WordErrors

_SUBSTITUTION_COST = 4
_GAP_COST = 3  # of an insertion or a deletion
_OPTIONAL_DELETION_COST = 2.0
_NULL_COST = 0.001  # of skipping @
_NULL_ID = -1

# The fields of a cell of the network alignment. They are float32, as sclite's costs are.
_COST, _WORD_COUNT, _INSERTIONS, _DELETIONS, _SUBSTITUTIONS = range(5)
_CELL_SIZE = 5


class _HypothesisNetwork(NamedTuple):
    """A hypothesis as arcs in topological order. Arc 0 is the start, and the last is the end."""

    word_ids: Ints  # (arcs,)
    predecessor_starts: Ints  # (arcs + 1,) offsets into `predecessors`
    predecessors: Ints  # the indices of the arcs that precede each arc, concatenated


def count_sclite_errors(reference: Sequence[str], hypothesis: Sequence[str]) -> WordErrors:
    """Align the tokens of one sentence and count its errors, as `sclite -D` does.

    Either sequence may hold alternations, as the tokens { A / B C / @ }, where @ is no word.
    A reference word in parentheses counts as correct if the hypothesis omits it.
    kaldialign has sclite's costs, but breaks ties differently, which changes the total.
    """
    if "{" in hypothesis or any(token.startswith(("{", "(")) for token in reference):
        return _align_networks(reference, hypothesis)
    word_ids: dict[str, int] = {}
    reference_ids, hypothesis_ids = (
        np.array([word_ids.setdefault(word, len(word_ids)) for word in words], np.int64)
        for words in (reference, hypothesis)
    )
    costs = _GAP_COST * np.arange(len(hypothesis) + 1)
    substitution_counts = np.zeros(len(hypothesis) + 1, np.int64)
    _align_sequences(
        reference_ids, len(reference), hypothesis_ids, len(hypothesis), costs, substitution_counts
    )
    total_cost = int(costs[-1])
    substitutions = int(substitution_counts[-1])
    # insertions + deletions = gap_count, and insertions - deletions = length_difference
    gap_count = (total_cost - _SUBSTITUTION_COST * substitutions) // _GAP_COST
    length_difference = len(hypothesis) - len(reference)
    insertions = (gap_count + length_difference) // 2
    deletions = (gap_count - length_difference) // 2
    return WordErrors(len(reference), insertions, deletions, substitutions, 1, int(total_cost > 0))


@kernel
def _align_sequences(
    reference_ids: Ints,
    reference_length: int,
    hypothesis_ids: Ints,
    hypothesis_length: int,
    costs: Ints,
    substitution_counts: Ints,
) -> None:
    """Compute a weighted edit distance by the Wagner-Fischer algorithm, storing one row.

    `costs[j]` and `substitution_counts[j]` describe the best alignment with the first j hypothesis
    words: of no reference words on entry, and of the whole reference on return. Ties go to a match
    or substitution, then to an insertion, then to a deletion.
    """
    for i in range(reference_length):
        diagonal_cost = costs[0]
        diagonal_count = substitution_counts[0]
        costs[0] += _GAP_COST
        for j in range(1, hypothesis_length + 1):
            is_substitution = reference_ids[i] != hypothesis_ids[j - 1]
            cost = diagonal_cost + _SUBSTITUTION_COST * is_substitution
            count = diagonal_count + is_substitution
            for predecessor in (j - 1, j):  # an insertion, then a deletion
                if costs[predecessor] + _GAP_COST < cost:
                    cost = costs[predecessor] + _GAP_COST
                    count = substitution_counts[predecessor]
            diagonal_cost = costs[j]
            diagonal_count = substitution_counts[j]
            costs[j] = cost
            substitution_counts[j] = count


def _build_network(tokens: Sequence[str], word_ids: dict[str, int]) -> _HypothesisNetwork:
    """Return the network of the hypothesis `tokens`, adding its new words to `word_ids`."""
    arc_words: list[int] = [_NULL_ID]
    predecessors: list[list[int]] = [[]]
    last_arcs = [0]
    open_alternations: list[tuple[list[int], list[int]]] = []  # arcs before, and branch ends
    for token in [*tokens, "@"]:
        if token == "{":
            open_alternations.append((last_arcs, []))
        elif token == "/":
            entry_arcs, branch_ends = open_alternations[-1]
            branch_ends += last_arcs
            last_arcs = entry_arcs
        elif token == "}":
            last_arcs = open_alternations.pop()[1] + last_arcs
        else:
            arc_words.append(word_ids.setdefault(token, len(word_ids)))
            predecessors.append(last_arcs)
            last_arcs = [len(arc_words) - 1]
    return _HypothesisNetwork(
        np.array(arc_words, np.int64),
        compute_offsets(np.array([len(arcs) for arcs in predecessors])),
        np.array([arc for arcs in predecessors for arc in arcs], np.int64),
    )


def _align_networks(reference: Sequence[str], hypothesis: Sequence[str]) -> WordErrors:
    """Count errors by edit distance between two token sequences with alternations.

    Each reference word gives one row of cells, with a cell for each hypothesis arc. At the end of
    an alternation, the rows of its branches are merged by taking the cheapest cell of each arc.
    """
    word_ids = {"@": _NULL_ID}
    network = _build_network(hypothesis, word_ids)
    arc_count = len(network.word_ids) - 1  # the end arc only lists the final arcs

    def advance_row(row: Floats, word: str, deletion_cost: float) -> Floats:
        next_row = np.empty_like(row)
        word_id = word_ids.setdefault(word, len(word_ids))
        _fill_row(word_id, deletion_cost, _NULL_COST, network, arc_count, row, next_row)
        return next_row

    row = np.zeros((arc_count, _CELL_SIZE), np.float32)
    row[1:, _COST] = FINITE_INFINITY
    row = advance_row(row, "@", 0.0)
    open_alternations: list[tuple[Floats, list[Floats]]] = []  # the row before, and branch ends
    for token in reference:
        if token == "{":
            open_alternations.append((row, []))
        elif token == "/":
            entry_row, branch_rows = open_alternations[-1]
            branch_rows.append(row)
            row = entry_row
        elif token == "}":
            rows = np.array([*open_alternations.pop()[1], row])
            row = rows[rows[:, :, _COST].argmin(axis=0), np.arange(arc_count)]
        elif token.startswith("("):
            row = advance_row(row, token[1:-1], _OPTIONAL_DELETION_COST)
        else:
            row = advance_row(row, token, _NULL_COST if token == "@" else float(_GAP_COST))
    final_cells = row[network.predecessors[network.predecessor_starts[arc_count] :]]
    word_count, *error_counts = map(int, final_cells[final_cells[:, _COST].argmin(), _WORD_COUNT:])
    insertions, deletions, substitutions = error_counts
    return WordErrors(word_count, insertions, deletions, substitutions, 1, int(any(error_counts)))


@inline
def _find_best_predecessor(network: _HypothesisNetwork, arc: int, row: Floats) -> int:
    """Return the offset in `row` of the cheapest cell that precedes `arc`, the first of equals."""
    best = network.predecessors[network.predecessor_starts[arc]] * _CELL_SIZE
    for index in range(network.predecessor_starts[arc] + 1, network.predecessor_starts[arc + 1]):
        offset = network.predecessors[index] * _CELL_SIZE
        if row[offset + _COST] < row[best + _COST]:
            best = offset
    return best


@inline
def _copy_cell(source: Floats, source_offset: int, target: Floats, target_offset: int) -> None:
    for field in range(_CELL_SIZE):
        target[target_offset + field] = source[source_offset + field]


@kernel
def _fill_row(
    word_id: int,
    deletion_cost: float,
    null_cost: float,
    network: _HypothesisNetwork,
    arc_count: int,
    previous: Floats,
    current: Floats,
) -> None:
    """Extend the alignments in `previous` by the reference word `word_id`, into `current`.

    Both are edit distance rows of shape (arc_count, _CELL_SIZE), indexed as flat arrays. Ties go to
    a match or substitution, then to an insertion, then to a deletion.
    """
    for arc in range(arc_count):
        cell = arc * _CELL_SIZE
        _copy_cell(previous, cell, current, cell)
        current[cell + _COST] += deletion_cost
        current[cell + _WORD_COUNT] += word_id != _NULL_ID
        current[cell + _DELETIONS] += deletion_cost == _GAP_COST
        if arc == 0:
            continue
        is_null = network.word_ids[arc] == _NULL_ID
        source = _find_best_predecessor(network, arc, current)
        cost = current[source + _COST] + (null_cost if is_null else np.float32(_GAP_COST))
        if cost <= current[cell + _COST]:
            _copy_cell(current, source, current, cell)
            current[cell + _COST] = cost
            current[cell + _INSERTIONS] += not is_null
        if is_null or word_id == _NULL_ID:
            continue
        is_substitution = network.word_ids[arc] != word_id
        source = _find_best_predecessor(network, arc, previous)
        cost = previous[source + _COST] + np.float32(_SUBSTITUTION_COST * is_substitution)
        if cost <= current[cell + _COST]:
            _copy_cell(previous, source, current, cell)
            current[cell + _COST] = cost
            current[cell + _WORD_COUNT] += 1
            current[cell + _SUBSTITUTIONS] += is_substitution

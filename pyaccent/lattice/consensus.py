"""Minimum Bayes risk (MBR) decoding, with word confidences, as in Kaldi's lattice-mbr-decode.

This is the method of Xu, Povey, Mangu and Zhu (2011). It aligns the whole lattice with a
hypothesis, which gives a sausage (confusion network), takes each bin's best word, and repeats.
"""

from __future__ import annotations

import itertools
from dataclasses import dataclass

import numpy as np

from pyaccent.arrays import Floats, Ints
from pyaccent.jit import inline, kernel
from pyaccent.lattice.model import Lattice
from pyaccent.lattice.paths import compute_total_costs, find_best_path

_MAX_ITERATIONS = 100
_INSERTION_COST = 1 + 1e-5  # above 1, so that a word prefers to substitute for an epsilon bin

# Edit operations, for an arc's word against a bin of the hypothesis.
_SUBSTITUTION = 0  # or a match
_INSERTION = 1
_DELETION = 2


@dataclass(frozen=True)
class Sausage:
    """A confusion network: a bin for each word, and an epsilon bin before, between and after."""

    vocabulary: Ints  # the lattice's word ids, sorted; the first is 0, epsilon
    posteriors: Floats  # (num_bins, vocabulary size)
    weighted_times: Floats  # (num_bins, vocabulary size, 2): start and end frame * posterior
    bayes_risk: float  # the expected number of word errors

    @property
    def words(self) -> Ints:
        """The word ids of the MBR hypothesis."""
        best_words = self.vocabulary[self.posteriors.argmax(axis=1)]
        return best_words[best_words > 0]

    @property
    def confidences(self) -> Floats:
        """The posterior of each of `words`."""
        has_word = self.posteriors.argmax(axis=1) > 0
        return np.minimum(self.posteriors.max(axis=1)[has_word], 1)

    def get_bin_posteriors(self) -> list[list[tuple[int, float]]]:
        """Return each bin's pairs of word id and nonzero posterior, by descending posterior."""
        rankings = np.argsort(-self.posteriors, axis=1, kind="stable")
        entries = []
        for posteriors, ranking in zip(self.posteriors, rankings, strict=True):
            columns = ranking[: np.count_nonzero(posteriors)]
            entries.append(
                [(int(self.vocabulary[column]), float(posteriors[column])) for column in columns]
            )
        return entries

    def compute_bin_times(self) -> Floats:
        """Return the mean start and end frames, (num_bins, 2). Overlaps are split in the middle."""
        times = self.weighted_times.sum(axis=1)
        for previous, current in itertools.pairwise(times):
            if previous[1] > current[0]:
                previous[1] = current[0] = (previous[1] + current[0]) / 2
        return times

    def compute_word_times(self) -> Floats:
        """Return the start and end frames of `words`, (num_words, 2).

        Two overlapping words divide their joint span in proportion to their durations.
        """
        best_columns = self.posteriors.argmax(axis=1)
        cells = np.flatnonzero(best_columns), best_columns[best_columns > 0]
        times = self.weighted_times[cells] / self.posteriors[cells][:, None]
        min_start = 0.0
        for previous, current in itertools.pairwise(times):
            if previous[1] > current[0]:
                start = max(min_start, min(previous[0], current[0]))
                end = max(previous[1], current[1])
                durations = previous[1] - previous[0], current[1] - current[0]
                fraction = durations[0] / sum(durations) if durations[0] > 0 else 0
                boundary = start + (end - start) * fraction
                previous[:] = start, boundary
                current[:] = boundary, end
            min_start = previous[1]
        return times


def decode_mbr(lattice: Lattice, arc_costs: Floats) -> Sausage:
    """Return the sausage of `lattice` under `arc_costs`, iterating from the best path."""
    vocabulary, arc_words = np.unique(np.append(lattice.word, 0), return_inverse=True)
    state_times = lattice.compute_state_times()
    forward_costs = compute_total_costs(lattice, arc_costs)
    # Each arc's fraction of the forward probability of its target state.
    arc_weights = np.exp(forward_costs[lattice.target] - forward_costs[lattice.source] - arc_costs)
    best_words = arc_words[find_best_path(lattice, arc_costs)]
    for _ in range(_MAX_ITERATIONS):
        num_bins = 2 * int(np.count_nonzero(best_words)) + 2  # bin 0 is a placeholder
        hypothesis = np.zeros(num_bins, np.int64)
        hypothesis[2::2] = best_words[best_words > 0]
        forward, backward = np.zeros((2, lattice.num_states, num_bins))
        stats = np.zeros((num_bins, len(vocabulary), 3))
        _accumulate_stats(
            lattice,
            arc_words,
            arc_weights,
            state_times,
            hypothesis,
            num_bins,
            forward,
            backward,
            np.empty(num_bins),
            np.empty(num_bins, np.int8),
            stats,
            len(vocabulary),
        )
        best_words = stats[1:, :, 0].argmax(axis=1)
        if (best_words == hypothesis[1:]).all():
            break
    return Sausage(vocabulary, stats[1:, :, 0], stats[1:, :, 1:], float(forward[-1, -1]))


@inline
def _extend_edit_distances(
    word: int,
    hypothesis: Ints,
    num_bins: int,
    forward: Floats,
    source_row: int,
    distances: Floats,
    operations: Ints,
) -> None:
    """Extend the edit distances at offset `source_row` of `forward` by an arc with `word`.

    For each prefix of `hypothesis`, write the distance and the last edit operation.
    """
    insertion_cost = _INSERTION_COST if word else 0.0
    distances[0] = forward[source_row] + insertion_cost
    operations[0] = _INSERTION
    for position in range(1, num_bins):
        substituted = forward[source_row + position - 1] + (word != hypothesis[position])
        inserted = forward[source_row + position] + insertion_cost
        deleted = distances[position - 1] + (hypothesis[position] != 0)
        consumed = min(substituted, inserted)
        distances[position] = min(consumed, deleted)
        operation = _INSERTION if inserted < substituted else _SUBSTITUTION
        operations[position] = _DELETION if deleted < consumed else operation


@inline
def _add_to_cell(stats: Floats, cell: int, posterior: float, start: int, end: int) -> None:
    stats[3 * cell] += posterior
    stats[3 * cell + 1] += posterior * start
    stats[3 * cell + 2] += posterior * end


@kernel
def _accumulate_stats(
    lattice: Lattice,
    arc_words: Ints,
    arc_weights: Floats,
    state_times: Ints,
    hypothesis: Ints,
    num_bins: int,
    forward: Floats,
    backward: Floats,
    distances: Floats,
    operations: Ints,
    stats: Floats,
    vocabulary_size: int,
) -> None:
    """Align the lattice with `hypothesis` by forward-backward (Kaldi's MBR AccStats).

    Words are indices into the vocabulary. `forward` and `backward`, (num_states, num_bins),
    receive the expected edit distance and the occupancy of each cell. `stats`,
    (num_bins, vocabulary_size, 3), receives posteriors and weighted start and end frames.
    `distances` and `operations` are scratch arrays of num_bins elements.
    """
    for position in range(1, num_bins):
        forward[position] = forward[position - 1] + (hypothesis[position] != 0)
    for arc in range(lattice.num_arcs):
        source_row = lattice.source[arc] * num_bins
        _extend_edit_distances(
            arc_words[arc], hypothesis, num_bins, forward, source_row, distances, operations
        )
        target_row = lattice.target[arc] * num_bins
        weight = arc_weights[arc]
        for position in range(num_bins):
            forward[target_row + position] += weight * distances[position]

    backward[lattice.num_states * num_bins - 1] = 1
    for arc in range(lattice.num_arcs - 1, -1, -1):
        source = lattice.source[arc]
        target = lattice.target[arc]
        word = arc_words[arc]
        source_row = source * num_bins
        target_row = target * num_bins
        last_position = num_bins - 1
        while last_position > 0 and backward[target_row + last_position] == 0:
            last_position -= 1
        _extend_edit_distances(
            word, hypothesis, last_position + 1, forward, source_row, distances, operations
        )
        deleted_mass = 0.0  # passes from a deleted bin to the bin before it
        for position in range(last_position, -1, -1):
            posterior = deleted_mass + arc_weights[arc] * backward[target_row + position]
            deleted_mass = 0.0
            if posterior == 0:
                continue
            epsilon_cell = position * vocabulary_size
            if operations[position] == _SUBSTITUTION:
                backward[source_row + position - 1] += posterior
                _add_to_cell(
                    stats, epsilon_cell + word, posterior, state_times[source], state_times[target]
                )
            elif operations[position] == _INSERTION:
                backward[source_row + position] += posterior
            else:
                deleted_mass = posterior
                _add_to_cell(
                    stats, epsilon_cell, posterior, state_times[target], state_times[target]
                )

    # The bins that remain at the start state are deleted.
    deleted_mass = 0.0
    for position in range(num_bins - 1, 0, -1):
        deleted_mass += backward[position]
        stats[3 * position * vocabulary_size] += deleted_mass

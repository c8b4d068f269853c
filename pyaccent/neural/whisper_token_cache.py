"""The self-attention of Whisper's decoder, over a cache that is a forest of tokens."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyaccent.arrays import Floats, Ints
from pyaccent.gmm.kernels import approximate_exp2
from pyaccent.jit import FINITE_INFINITY, inline, kernel
from pyaccent.neural.whisper_attention import LOG2_E

NO_PARENT = -1


class TokenCache:
    """The keys and values of every token so far. It is not thread-safe.

    Entries are numbered from 0, and each refers to its parent: the entry of the previous token. So
    hypotheses share their common prefixes, and a beam is reordered without copying.
    """

    def __init__(self, layer_count: int, head_count: int, head_dim: int) -> None:
        self._head_count = head_count
        self._head_dim = head_dim
        self._parents: list[int] = []
        self._positions: list[int] = []
        self._key_values = [np.empty((0, 2 * head_count * head_dim), np.float32)] * layer_count
        self._parent_array = np.empty(0, np.int64)

    def __len__(self) -> int:
        return len(self._parents)

    def add_entries(self, parents: Sequence[int]) -> Ints:
        """Add an entry for each of `parents`, and return the positions of their tokens.

        A parent is NO_PARENT or an earlier entry, which may be one of the new ones.
        """
        for parent in parents:
            self._parents.append(parent)
            self._positions.append(0 if parent == NO_PARENT else self._positions[parent] + 1)
        self._parent_array = np.array(self._parents)
        return np.array(self._positions[-len(parents) :])

    def attend(self, layer_index: int, projections: Floats) -> Floats:
        """Return the (tokens, width) self-attention of the entries that were added last.

        `projections` is their (tokens, 3 * width) queries, keys and values.
        """
        token_count = len(projections)
        width = self._head_count * self._head_dim
        first_entry = len(self) - token_count
        key_values = self._key_values[layer_index]
        if len(key_values) < len(self):
            grown = np.empty((2 * len(self), 2 * width), np.float32)
            grown[:first_entry] = key_values[:first_entry]
            key_values = self._key_values[layer_index] = grown
        key_values[first_entry : len(self)] = projections[:, width:]
        attended = np.zeros((token_count, width), np.float32)
        _attend_to_tokens(
            projections,
            key_values,
            self._parent_array,
            first_entry,
            token_count,
            self._head_count,
            self._head_dim,
            np.empty(len(self), np.int64),
            np.empty((self._head_count, len(self)), np.float32),
            attended,
        )
        return attended


@kernel
def _attend_to_tokens(
    projections: Floats,
    key_values: Floats,
    parents: Ints,
    first_entry: int,
    token_count: int,
    head_count: int,
    head_dim: int,
    ancestors: Ints,
    scores: Floats,
    attended: Floats,
) -> None:
    """See `TokenCache.attend`. `attended` must be zeros; `ancestors` and `scores` are scratch."""
    width = head_count * head_dim
    scale = LOG2_E / np.sqrt(np.float32(head_dim))
    for token in range(token_count):
        length = 0
        entry = first_entry + token
        while entry != NO_PARENT:
            ancestors[length] = entry
            length += 1
            entry = parents[entry]
        for index in range(length):
            for head in range(head_count):
                query_start = 3 * width * token + head * head_dim
                key_start = 2 * width * ancestors[index] + head * head_dim
                score = np.float32(0)
                for channel in range(head_dim):
                    score += projections[query_start + channel] * key_values[key_start + channel]
                scores[head * length + index] = scale * score
        for head in range(head_count):
            _apply_softmax(scores, head * length, length)
        for index in range(length):
            for head in range(head_count):
                probability = scores[head * length + index]
                start = width * token + head * head_dim
                value_start = 2 * width * ancestors[index] + width + head * head_dim
                for channel in range(head_dim):
                    attended[start + channel] += probability * key_values[value_start + channel]


@inline
def _apply_softmax(scores: Floats, start: int, length: int) -> None:
    """Replace `length` base-2 scores from `start` by their probabilities."""
    max_score = -FINITE_INFINITY
    for index in range(length):
        max_score = max(max_score, scores[start + index])
    total = np.float32(0)
    for index in range(length):
        scores[start + index] = approximate_exp2(scores[start + index] - max_score)
        total += scores[start + index]
    for index in range(length):
        scores[start + index] /= total

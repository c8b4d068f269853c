"""Build a decision tree by the likelihood of single Gaussians (Young, Odell and Woodland, 1994).

As in Kaldi, an *event* is a phone context followed by a pdf class.
"""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pyaccent.arrays import Floats, Ints, Mask
from pyaccent.gmm.moments import sum_rows_by_group
from pyaccent.tree.model import (
    PDF_CLASS_KEY,
    ContextDependency,
    EventMap,
    SplitEventMap,
    TableEventMap,
)

TRIPHONE_CONTEXT_WIDTH = 3  # triphones
TRIPHONE_CENTRAL_POSITION = 1

_EVENT_KEY_SHAPE = (1 << 15,) * (
    TRIPHONE_CONTEXT_WIDTH + 1
)  # packs an event into one sortable integer
_VARIANCE_FLOOR_FRACTION = 0.01  # of the global variance


@dataclass(frozen=True)
class TreeStats:
    """The statistics of each distinct event, as Kaldi's acc-tree-stats collects them."""

    events: Ints  # (events, context width + 1)
    sums: Floats  # (events, 2 dim + 1): the sums of [x, x², 1]

    @classmethod
    def from_events(cls, events: Ints, moments: Floats) -> TreeStats:
        """Sum the rows of `moments`, [x, x², 1], that have equal rows of `events`."""
        keys = np.ravel_multi_index(events.T, _EVENT_KEY_SHAPE)
        distinct_keys, group_ids = np.unique(keys, return_inverse=True)
        distinct_events = np.column_stack(np.unravel_index(distinct_keys, _EVENT_KEY_SHAPE))
        sums = sum_rows_by_group(moments, np.arange(len(events)), group_ids, len(distinct_keys))
        return cls(distinct_events, sums)

    def __add__(self, other: TreeStats) -> TreeStats:
        return self.from_events(
            np.vstack([self.events, other.events]), np.vstack([self.sums, other.sums])
        )

    def sum_by_pdf(self, tree: ContextDependency) -> Floats:
        """Return the (pdfs, 2 dim + 1) sums over the events of each leaf of `tree`."""
        pdf_ids = tree.find_pdfs(self.events[:, :-1], self.events[:, -1])
        return sum_rows_by_group(self.sums, np.arange(len(pdf_ids)), pdf_ids, tree.num_pdfs)


@dataclass(frozen=True)
class TreeRoot:
    """A line of phones/roots.int: phones whose states may share pdfs."""

    phones: list[int]
    num_pdf_classes: int
    is_shared: bool = True  # all its pdf classes start in one leaf
    is_splittable: bool = True


def _compute_log_likelihood(sums: Floats, variance_floor: Floats) -> Floats:
    """Return the log-likelihood of frames under their ML Gaussian, up to a constant per frame.

    `sums` is (..., 2 dim + 1) sums of [x, x², 1], and the result has the leading axes.
    """
    dim = len(variance_floor)
    counts = sums[..., -1:]
    moments = sums[..., :-1] / np.maximum(counts, 1e-10)
    variances = np.maximum(moments[..., dim:] - moments[..., :dim] ** 2, variance_floor)
    return -0.5 * counts[..., 0] * np.log(variances).sum(axis=-1)


def _compute_variance_floor(stats: TreeStats) -> Floats:
    total = stats.sums.sum(axis=0)
    mean, mean_square = np.split(total[:-1] / total[-1], 2)
    return np.maximum(_VARIANCE_FLOOR_FRACTION * (mean_square - mean**2), 1e-10)


def cluster_phones(stats: TreeStats, phone_sets: Sequence[list[int]]) -> list[list[int]]:
    """Return questions: `phone_sets`, and each cluster of their agglomerative clustering.

    A phone's first state predicts its effect on the previous phone, and its last state its effect
    on the next one, so each pdf class is clustered separately.
    """
    variance_floor = _compute_variance_floor(stats)
    questions = dict.fromkeys(tuple(phones) for phones in phone_sets)  # an ordered set
    for pdf_class in np.unique(stats.events[:, -1]):
        has_pdf_class = stats.events[:, -1] == pdf_class
        masks = (
            has_pdf_class & np.isin(stats.events[:, TRIPHONE_CENTRAL_POSITION], phones)
            for phones in phone_sets
        )
        sums = np.array([stats.sums[mask].sum(axis=0) for mask in masks])
        clusters = [list(phones) for phones in phone_sets]
        while len(clusters) > 2:
            separate = _compute_log_likelihood(sums, variance_floor)
            merged = _compute_log_likelihood(sums[:, None] + sums, variance_floor)
            losses = separate[:, None] + separate - merged
            np.fill_diagonal(losses, np.inf)
            target, source = sorted(divmod(int(losses.argmin()), len(clusters)))
            clusters[target] = clusters[target] + clusters.pop(source)
            sums[target] += sums[source]
            sums = np.delete(sums, source, axis=0)
            questions[tuple(sorted(clusters[target]))] = None
    return [list(phones) for phones in questions]


def build_monophone_tree(roots: Sequence[TreeRoot]) -> ContextDependency:
    """Return a context-independent tree with one pdf for each pdf class of each root."""
    pdf_ids = itertools.count()
    subtrees = [
        TableEventMap(PDF_CLASS_KEY, [next(pdf_ids) for _ in range(root.num_pdf_classes)])
        for root in roots
    ]
    return ContextDependency(1, 0, _join_subtrees(roots, subtrees, 0))


def _join_subtrees(
    roots: Sequence[TreeRoot], subtrees: Sequence[EventMap], central_position: int
) -> EventMap:
    """Return a balanced tree of questions on the central phone that selects its root's subtree."""
    if len(roots) == 1:
        return subtrees[0]
    middle = len(roots) // 2
    return SplitEventMap(
        central_position,
        [phone for root in roots[:middle] for phone in root.phones],
        _join_subtrees(roots[:middle], subtrees[:middle], central_position),
        _join_subtrees(roots[middle:], subtrees[middle:], central_position),
    )


@dataclass
class _GrowingNode:
    """A node during tree building. It is a leaf while `split` is None."""

    event_indices: Ints  # rows of the statistics
    split: tuple[int, list[int], _GrowingNode, _GrowingNode] | None = None  # key, yes set, yes, no

    def convert_to_event_map(self, pdf_ids: Iterator[int]) -> EventMap:
        """Return the finished subtree, whose leaves take the next `pdf_ids` depth first."""
        if self.split is None:
            return next(pdf_ids)
        key, yes_values, yes, no = self.split
        return SplitEventMap(
            key, yes_values, yes.convert_to_event_map(pdf_ids), no.convert_to_event_map(pdf_ids)
        )


class _CandidateSplit(NamedTuple):
    gain: float  # in log-likelihood
    key: int
    is_yes_value: Mask  # indexed by the event's value at `key`


def _find_best_split(
    stats: TreeStats,
    event_indices: Ints,
    questions_by_key: dict[int, Mask],
    variance_floor: Floats,
    min_count: float,
) -> _CandidateSplit | None:
    """Return the split of a leaf's events with the highest gain, or None if none is positive.

    `questions_by_key` has a (questions, values) table of answers for each key.
    """
    best_split = None
    for key, answers in questions_by_key.items():
        values, group_ids = np.unique(stats.events[event_indices, key], return_inverse=True)
        if len(values) <= 1:
            continue
        sums = sum_rows_by_group(stats.sums, event_indices, group_ids, len(values))
        total = sums.sum(axis=0)
        yes_counts = answers[:, values] @ sums[:, -1]
        valid_answers = answers[np.minimum(yes_counts, total[-1] - yes_counts) >= max(min_count, 1)]
        if not len(valid_answers):
            continue
        yes_sums = valid_answers[:, values] @ sums
        child_sums = np.stack([yes_sums, total - yes_sums])
        log_likelihoods = _compute_log_likelihood(child_sums, variance_floor).sum(axis=0)
        gain = float(log_likelihoods.max() - _compute_log_likelihood(total, variance_floor))
        if gain > (best_split.gain if best_split else 0):
            best_split = _CandidateSplit(gain, key, valid_answers[log_likelihoods.argmax()])
    return best_split


def _make_initial_leaves(stats: TreeStats, root: TreeRoot) -> list[_GrowingNode]:
    """Return one leaf for a shared `root`, or else one for each of its pdf classes."""
    event_indices = np.flatnonzero(np.isin(stats.events[:, TRIPHONE_CENTRAL_POSITION], root.phones))
    if root.is_shared:
        return [_GrowingNode(event_indices)]
    event_classes = stats.events[event_indices, -1]
    return [
        _GrowingNode(event_indices[event_classes == pdf_class])
        for pdf_class in range(root.num_pdf_classes)
    ]


def build_triphone_tree(
    stats: TreeStats,
    roots: Sequence[TreeRoot],
    questions: Sequence[list[int]],
    max_leaves: int,
    min_count: float,
) -> ContextDependency:
    """Return a triphone tree, grown by greedy splitting until it has `max_leaves` leaves.

    `questions` are sets of phones. No split gives a child under `min_count` frames, so rare
    contexts stay tied to others.
    """
    variance_floor = _compute_variance_floor(stats)
    phone_ids = np.arange(1 + max(max(root.phones) for root in roots))
    phone_answers = np.array([np.isin(phone_ids, phones) for phones in questions])
    questions_by_key: dict[int, Mask] = dict.fromkeys(range(TRIPHONE_CONTEXT_WIDTH), phone_answers)
    num_pdf_classes = max(root.num_pdf_classes for root in roots)
    questions_by_key[PDF_CLASS_KEY] = np.tri(num_pdf_classes, dtype=bool)  # is the class <= n?
    queue: list[tuple[float, int, _GrowingNode, _CandidateSplit]] = []
    tie_breakers = itertools.count()

    def enqueue_leaf(leaf: _GrowingNode) -> None:
        split = _find_best_split(
            stats, leaf.event_indices, questions_by_key, variance_floor, min_count
        )
        if split:
            heapq.heappush(queue, (-split.gain, next(tie_breakers), leaf, split))

    nodes_by_root = [_make_initial_leaves(stats, root) for root in roots]
    for root, nodes in zip(roots, nodes_by_root, strict=True):
        if root.is_splittable:
            for node in nodes:
                enqueue_leaf(node)
    leaf_count = sum(len(nodes) for nodes in nodes_by_root)
    while queue and leaf_count < max_leaves:
        _, _, node, split = heapq.heappop(queue)
        is_yes = split.is_yes_value[stats.events[node.event_indices, split.key]]
        yes = _GrowingNode(node.event_indices[is_yes])
        no = _GrowingNode(node.event_indices[~is_yes])
        node.split = split.key, np.flatnonzero(split.is_yes_value).tolist(), yes, no
        enqueue_leaf(yes)
        enqueue_leaf(no)
        leaf_count += 1

    pdf_ids = itertools.count()
    subtrees = []
    for root, nodes in zip(roots, nodes_by_root, strict=True):
        event_maps = [node.convert_to_event_map(pdf_ids) for node in nodes]
        subtrees.append(
            event_maps[0] if root.is_shared else TableEventMap(PDF_CLASS_KEY, event_maps)
        )
    return ContextDependency(
        TRIPHONE_CONTEXT_WIDTH,
        TRIPHONE_CENTRAL_POSITION,
        _join_subtrees(roots, subtrees, TRIPHONE_CENTRAL_POSITION),
    )

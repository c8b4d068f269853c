"""Viterbi labelling of frames with a penalty for each change of label."""

from __future__ import annotations

import numpy as np

from pyaccent.arrays import Floats, Ints
from pyaccent.jit import kernel


def find_best_labels(log_likelihoods: Floats, change_penalty: float | Floats) -> Ints:
    """Return each frame's label on the best path through (frames, labels) `log_likelihoods`.

    `change_penalty` is a constant, or (frames,): the cost of a change just before each frame.
    """
    frame_count, label_count = log_likelihoods.shape
    is_change = np.empty(log_likelihoods.shape, np.int8)
    path = np.zeros(frame_count, np.int64)
    _run_viterbi(
        np.ascontiguousarray(log_likelihoods, np.float32),
        frame_count,
        label_count,
        np.full(frame_count, change_penalty, float),
        np.zeros(label_count),
        is_change,
        path,
    )
    return path


def find_label_runs(labels: Ints) -> list[tuple[int, int, int]]:
    """Return (start, exclusive end, label) for each run of equal `labels`."""
    starts = np.flatnonzero(np.diff(labels, prepend=labels[:1] - 1))
    ends = [*starts[1:].tolist(), len(labels)]
    return list(zip(starts.tolist(), ends, labels[starts].tolist(), strict=False))


@kernel
def _run_viterbi(
    log_likelihoods: Floats,
    frame_count: int,
    label_count: int,
    change_penalties: Floats,
    path_scores: Floats,
    is_change: Ints,
    path: Ints,
) -> None:
    """Viterbi search in O(frames * labels): a change always comes from the previous best label.

    `log_likelihoods` and the back-pointers `is_change` are (frames, labels), flattened.
    `path_scores` is (labels,) and starts as zeros. `path` holds each frame's best label after the
    forward pass, and the best path after the traceback.
    """
    for frame in range(frame_count):
        change_score = path_scores[path[frame - 1]] - change_penalties[frame] if frame else 0.0
        best_label = 0
        for label in range(label_count):
            index = frame * label_count + label
            is_change[index] = change_score > path_scores[label]
            path_scores[label] = max(change_score, path_scores[label]) + log_likelihoods[index]
            best_label = label if path_scores[label] > path_scores[best_label] else best_label
        path[frame] = best_label
    for frame in range(frame_count - 1, 0, -1):
        if not is_change[frame * label_count + path[frame]]:
            path[frame - 1] = path[frame]

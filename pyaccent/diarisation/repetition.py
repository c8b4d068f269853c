"""Detection of audio that a recording plays more than once, such as an announcement or a loop."""

from __future__ import annotations

import numpy as np

from pyaccent.arrays import Floats, Ints

_FINGERPRINT_FRAME_OFFSETS = np.arange(-50, 51, 5)  # 2 s around a frame
_MIN_COPY_SIMILARITY = 0.8
_MAX_QUERY_WINDOWS = 16  # bounded, so that the run time is linear
_BLOCK_WINDOWS = 1500  # compared with the queries at a time


def estimate_unique_fraction(cepstra: Floats, window_indices: Ints) -> float:
    """Return the fraction of the sorted `window_indices` that remains if copies count once.

    `cepstra` is (windows, frames, dim). The result is the mean of 1 / occurrence count over evenly
    spaced query windows: 1 without repetition, and 1 / n for audio that is played n times.
    """
    frames_per_window = cepstra.shape[1]
    frames = cepstra.reshape(-1, cepstra.shape[2])
    start_frames = frames_per_window * window_indices
    query_stride = -(-len(start_frames) // _MAX_QUERY_WINDOWS)
    query_starts = start_frames[query_stride // 2 :: query_stride]
    # A copy may start at any frame of a window, so each query is tried at every offset.
    queries = _compute_fingerprints(frames, query_starts + np.arange(frames_per_window)[:, None])
    block_matches = []
    for start in range(0, len(start_frames), _BLOCK_WINDOWS):
        candidates = _compute_fingerprints(frames, start_frames[start : start + _BLOCK_WINDOWS])
        similarities = np.tensordot(queries, candidates, (-1, -1)).max(axis=0)
        block_matches.append(similarities > _MIN_COPY_SIMILARITY)
    is_match = np.hstack(block_matches)  # (queries, windows)
    # Consecutive matching windows are one occurrence.
    occurrence_counts = is_match.sum(axis=1) - (is_match[:, 1:] & is_match[:, :-1]).sum(axis=1)
    return float(np.mean(1 / np.maximum(occurrence_counts, 1)))


def _compute_fingerprints(frames: Floats, frame_indices: Ints) -> Floats:
    """Return a unit-length vector of the delta cepstra around each of `frame_indices`.

    The deltas cancel the speaker's and the channel's mean, so only the same utterance matches.
    """
    context_indices = frame_indices[..., None] + _FINGERPRINT_FRAME_OFFSETS
    context = frames.take(context_indices, axis=0, mode="clip").astype(np.float32)
    deltas = np.diff(context, axis=-2).reshape(*frame_indices.shape, -1)
    return deltas / np.maximum(np.linalg.norm(deltas, axis=-1, keepdims=True), 1e-10)

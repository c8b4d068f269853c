"""Anchors between recognised words and a transcript, and the chunks that they delimit."""

from __future__ import annotations

import bisect
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from pyaccent.arrays import Ints

NGRAM_ORDER = 3
# An n-gram that is more frequent than this is matched only at its occurrences nearest to the
# proportional position. That keeps the time linear for a text that repeats itself.
_MAX_OCCURRENCES = 64
_CUT_CONTEXT_WORDS = 3  # consecutive matched words that are required on each side of a cut
_MIN_CHUNK_FRAMES = 500
_CUT_SEARCH_FRAMES = 500  # the cut is at the longest pause within this range


class Chunk(NamedTuple):
    """Frames, and the words of the transcript that may be aligned with them."""

    frames: slice
    words: slice


class _Match(NamedTuple):
    hypothesis_index: int
    transcript_index: int
    previous: _Match | None


def match_words(hypothesis: Ints, transcript: Ints) -> Ints:
    """Return the index in `transcript` of each word of `hypothesis`, or -1 if it has none.

    The matches are a longest common subsequence of n-grams, by Hunt and Szymanski's algorithm.
    """
    occurrences = defaultdict(list)
    for index, ngram in enumerate(_list_ngrams(transcript)):
        occurrences[ngram].append(index)
    # For each length, the subsequence that ends earliest in `transcript`, and where it ends.
    last_matches: list[_Match] = []
    end_indices: list[int] = []
    for index, ngram in enumerate(_list_ngrams(hypothesis)):
        candidates = occurrences.get(ngram, [])
        centre = bisect.bisect(candidates, index * len(transcript) // len(hypothesis))
        first = max(0, min(centre - _MAX_OCCURRENCES // 2, len(candidates) - _MAX_OCCURRENCES))
        for candidate in reversed(candidates[first : first + _MAX_OCCURRENCES]):
            length = bisect.bisect_left(end_indices, candidate)
            if end_indices[length : length + 1] != [candidate]:
                previous = last_matches[length - 1] if length else None
                last_matches[length : length + 1] = [_Match(index, candidate, previous)]
                end_indices[length : length + 1] = [candidate]
    transcript_indices = np.full(len(hypothesis), -1)
    match = last_matches[-1] if last_matches else None
    while match:
        offsets = np.arange(NGRAM_ORDER)
        transcript_indices[match.hypothesis_index + offsets] = match.transcript_index + offsets
        match = match.previous
    return transcript_indices


def _list_ngrams(word_ids: Ints) -> list[tuple[int, ...]]:
    return list(zip(*(word_ids[offset:].tolist() for offset in range(NGRAM_ORDER)), strict=False))


def split_into_chunks(
    transcript_indices: Ints, word_frames: Ints, frame_count: int, word_count: int
) -> list[Chunk]:
    """Cut `frame_count` frames and `word_count` transcript words at the same word boundaries.

    `transcript_indices`, from `match_words`, and `word_frames`, (words, 2), describe the
    recognised words. A chunk is long only where they do not match the transcript.
    """
    cut_frames = [0]
    cut_words = [0]
    candidates = _find_cut_candidates(transcript_indices)
    pause_starts = word_frames[candidates - 1, 1]
    pause_ends = word_frames[candidates, 0]
    while True:
        first = np.searchsorted(pause_starts, cut_frames[-1] + _MIN_CHUNK_FRAMES)
        if first == len(candidates):
            break
        last = np.searchsorted(pause_starts, pause_starts[first] + _CUT_SEARCH_FRAMES)
        best = first + np.argmax(pause_ends[first:last] - pause_starts[first:last])
        cut_frames.append(int(pause_starts[best] + pause_ends[best]) // 2)
        cut_words.append(int(transcript_indices[candidates[best]]))
    frame_ranges = map(slice, cut_frames, [*cut_frames[1:], frame_count])
    word_ranges = map(slice, cut_words, [*cut_words[1:], word_count])
    return list(map(Chunk, frame_ranges, word_ranges))


def _find_cut_candidates(transcript_indices: Ints) -> Ints:
    """Return the recognised words that start the second half of a run of consecutive matches."""
    run_length = 2 * _CUT_CONTEXT_WORDS
    if len(transcript_indices) < run_length:
        return np.zeros(0, int)
    runs = np.lib.stride_tricks.sliding_window_view(transcript_indices, run_length)
    is_run = (runs[:, 0] >= 0) & (np.diff(runs) == 1).all(axis=1)
    return np.flatnonzero(is_run) + _CUT_CONTEXT_WORDS

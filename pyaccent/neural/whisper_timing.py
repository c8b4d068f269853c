"""Grouping Whisper's tokens into words, with times from its cross-attention."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pyaccent.arrays import Floats, Ints
from pyaccent.jit import kernel
from pyaccent.neural.encoder import ENCODER_SAMPLE_RATE, ENCODER_SHIFT_SAMPLES

_FRAME_SECONDS = ENCODER_SHIFT_SAMPLES / ENCODER_SAMPLE_RATE
# DTW gives every frame to a token, pauses and music included. A word keeps at most this many.
_MAX_WORD_FRAMES = 25
_MAX_FRAMES_PER_LETTER = 4
_LETTERS_PER_DIGIT = 5


class TimedWord(NamedTuple):
    text: str
    start: float  # seconds
    end: float
    probability: float

    @property
    def midpoint(self) -> float:
        return (self.start + self.end) / 2

    def shift(self, seconds: float) -> TimedWord:
        """Return this word `seconds` later."""
        return self._replace(start=self.start + seconds, end=self.end + seconds)


def find_timed_words(
    tokens: Sequence[int],
    log_probabilities: Sequence[float],
    cross_attention_weights: Floats,
    decode: Callable[[Sequence[int]], str],
) -> Iterator[TimedWord]:
    """Split `tokens` at leading spaces, and yield the words with times from the window's start.

    `cross_attention_weights` is (tokens + 1, heads, frames): those of the steps that predicted each
    token, and then end-of-text.
    """
    scores = _compute_alignment_scores(cross_attention_weights)
    frame_count, token_count = scores.shape
    start_frames = np.zeros(token_count, np.int64)
    _run_dtw(scores.copy(), token_count, frame_count, start_frames)
    token_texts = [decode([token]) for token in tokens]
    word_starts = [
        index for index, text in enumerate(token_texts) if index == 0 or text.startswith(" ")
    ]
    for start, end in itertools.pairwise([*word_starts, len(tokens)]):
        text = "".join(decode(tokens[start:end]).split())
        # Punctuation is aligned to the pause after its word, so it is left out of the times.
        spoken = [index for index in range(start, end) if any(map(str.isalnum, token_texts[index]))]
        if not spoken:
            continue
        first_frame, end_frame = start_frames[spoken[0]], start_frames[spoken[-1] + 1]
        max_frames = _get_max_frame_count(text)
        if end_frame - first_frame > max_frames:
            word_scores = scores[first_frame:end_frame, spoken].sum(axis=1)
            first_frame += np.convolve(word_scores, np.ones(max_frames), "valid").argmax()
            end_frame = first_frame + max_frames
        probability = np.exp(sum(log_probabilities[index] for index in spoken))
        yield TimedWord(
            text,
            float(first_frame * _FRAME_SECONDS),
            float(end_frame * _FRAME_SECONDS),
            float(probability),
        )


def _get_max_frame_count(word: str) -> int:
    letter_count = sum(map(str.isalpha, word)) + _LETTERS_PER_DIGIT * sum(map(str.isdigit, word))
    return _MAX_WORD_FRAMES + _MAX_FRAMES_PER_LETTER * letter_count


def _compute_alignment_scores(cross_attention_weights: Floats) -> Floats:
    """Return the (frames, tokens) sum over heads of the weights, standardised over tokens.

    A frame's deviation is floored at a typical one for speech. Otherwise the negligible attention
    to a long stretch of music would count for more than that to the words.
    """
    token_count, head_count, frame_count = cross_attention_weights.shape
    scores = np.zeros((frame_count, token_count), np.float32)
    for head in range(head_count):
        weights = cross_attention_weights[:, head]
        weights = weights / (weights.sum(axis=1, keepdims=True) + 1e-9)
        deviations = weights.std(axis=0) + 1e-9
        floor = np.average(deviations, weights=deviations)
        scores += ((weights - weights.mean(axis=0)) / np.maximum(deviations, floor)).T
    return scores


@kernel
def _run_dtw(scores: Floats, token_count: int, frame_count: int, start_frames: Ints) -> None:
    """Dynamic time warping in which each frame keeps the previous frame's token or takes the next.

    `scores` is (frames, tokens), flattened, and is overwritten with the best paths' totals.
    `start_frames` must be zeros, and receives each token's first frame.
    """
    for frame in range(frame_count):
        for token in range(token_count):
            if token > frame:  # unreachable
                scores[frame * token_count + token] = -1e30
            elif frame:
                previous = (frame - 1) * token_count + token
                best_previous = max(scores[previous], scores[previous - (token > 0)])
                scores[frame * token_count + token] += best_previous
    token = token_count - 1
    for frame in range(frame_count - 1, 0, -1):
        previous = (frame - 1) * token_count + token
        if token and scores[previous - 1] >= scores[previous]:
            start_frames[token] = frame
            token -= 1

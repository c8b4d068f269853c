"""Matching recognised words with a transcript, and cutting both into chunks."""

import itertools

import numpy as np
import pytest

from pyaccent.asr.anchors import NGRAM_ORDER, match_words, split_into_chunks

FRAMES_PER_WORD = 40


@pytest.mark.parametrize("seed", range(10))
def test_chunks_pair_the_same_words_despite_errors_and_long_gaps(seed):
    rng = np.random.default_rng(seed)
    transcript = rng.integers(1, 300, 3000)
    # The transcript index of each spoken word: some text is unspoken, and some speech has no text.
    spoken_indices = np.delete(np.arange(3000), slice(rng.integers(500), rng.integers(900, 1500)))
    spoken_indices = np.insert(spoken_indices, rng.integers(1000), np.full(400, -1))
    is_correct = (spoken_indices >= 0) & (rng.random(len(spoken_indices)) > 0.15)
    hypothesis = np.where(is_correct, transcript[spoken_indices], 0)
    starts = FRAMES_PER_WORD * np.arange(len(hypothesis))
    word_frames = np.column_stack([starts, starts + rng.integers(10, FRAMES_PER_WORD, len(starts))])

    chunks = split_into_chunks(
        match_words(hypothesis, transcript), word_frames, starts[-1] + FRAMES_PER_WORD, 3000
    )
    assert len(chunks) > 40
    for previous, chunk in itertools.pairwise(chunks):
        assert (previous.frames.stop, previous.words.stop) == (
            chunk.frames.start,
            chunk.words.start,
        )
        assert spoken_indices[np.searchsorted(starts, chunk.frames.start)] == chunk.words.start


@pytest.mark.parametrize("period", [1, 7, 69])
def test_a_text_that_repeats_itself_matches_in_order(period):
    transcript = np.arange(1000) % period
    assert match_words(transcript, transcript).tolist() == list(range(1000))


def test_too_few_words_give_no_match_and_one_chunk():
    words = np.arange(NGRAM_ORDER - 1)
    indices = match_words(words, words)
    assert (indices == -1).all()
    assert split_into_chunks(indices, np.zeros((len(words), 2), int), 50, 2) == [
        (slice(0, 50), slice(0, 2))
    ]

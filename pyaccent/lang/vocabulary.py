"""Selection of a language model's words and compound words from encoded texts."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np

from pyaccent.arrays import Ints
from pyaccent.lang.encoded_text import OOV_ID, SENTENCE_END_ID, WORD_ID_BITS, compute_pair_keys
from pyaccent.lm.combine import estimate_mixture_weights

_MIN_SOURCE_WEIGHT = 1e-6  # ranks the words of a source with no weight above unseen words


def select_vocabulary(
    texts: Sequence[Ints], dev_text: Ints, word_count: int, max_words: int
) -> Ints:
    """Return the sorted ids of the `max_words` most probable of `word_count` words.

    Probabilities come from a mixture of the unigram models of `texts`, fitted on `dev_text`.
    """
    counts = np.array([np.bincount(text[text >= 0], minlength=word_count) for text in texts])
    unigrams = counts / counts.sum(axis=1, keepdims=True)
    weights = estimate_mixture_weights(unigrams[:, dev_text[dev_text >= 0]])
    probabilities = np.maximum(weights, _MIN_SOURCE_WEIGHT) @ unigrams
    return np.sort(np.argsort(-probabilities, kind="stable")[:max_words])


def build_word_id_map(selected_ids: Ints, word_count: int) -> Ints:
    """Return an array that maps each id of an encoded text to its index in `selected_ids`.

    Other words map to `OOV_ID`. The two special ids are negative, so they index the two extra
    elements at the end, and map to themselves.
    """
    id_map = np.append(np.full(word_count, OOV_ID), [SENTENCE_END_ID, OOV_ID])
    id_map[selected_ids] = np.arange(len(selected_ids))
    return id_map


def select_compound_pairs(
    texts: Sequence[Ints], max_pairs: int, words: list[str], existing_words: set[str]
) -> Ints:
    """Return the `max_pairs` most frequent word id pairs of `texts`, sorted, shape (pairs, 2).

    A pair is skipped if its compound spelling, such as GOING_TO, is in `existing_words`.
    """
    if not max_pairs:
        return np.empty((0, 2), np.int64)
    keys, counts = np.unique(compute_pair_keys(np.concatenate(texts)), return_counts=True)
    ranked_keys = keys[np.argsort(-counts, kind="stable")].tolist()
    ranked_pairs = (divmod(key, 1 << WORD_ID_BITS) for key in ranked_keys if key >= 0)
    new_pairs = (
        (first, second)
        for first, second in ranked_pairs
        if f"{words[first]}_{words[second]}" not in existing_words
    )
    return np.array(sorted(itertools.islice(new_pairs, max_pairs)), np.int64).reshape(-1, 2)

"""Interpolated modified Kneser-Ney estimation (Chen and Goodman, 1998), as in KenLM's lmplz."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from pyaccent.arrays import Floats, Ints
from pyaccent.lm.backoff import (
    BOS_SYMBOL,
    EOS_SYMBOL,
    LOG10_ZERO,
    UNK_SYMBOL,
    BackoffModel,
    NgramLevel,
)

# For counts 1, 2 and 3 or more, where the counts of counts give no positive discounts. That is
# usual with small vocabularies. The values are those of lmplz --discount_fallback.
_FALLBACK_DISCOUNTS = (0.5, 1.0, 1.5)


@dataclass(frozen=True)
class _NgramCounts:
    """The distinct n-grams of one order. `prefix` and `suffix` index those of the order below."""

    prefix: Ints
    suffix: Ints
    word: Ints
    count: Ints


def estimate_kneser_ney(
    sentences: Iterable[Ints], vocabulary: Sequence[str], order: int
) -> BackoffModel:
    """Estimate a model of `order` from `sentences`, which hold indices into `vocabulary`.

    The model's words are `vocabulary`, <unk>, <s> and </s>. All but <s> get nonzero probability.
    """
    words = [*vocabulary, UNK_SYMBOL, BOS_SYMBOL, EOS_SYMBOL]
    bos_id = len(words) - 2
    eos_id = len(words) - 1
    text = np.concatenate([part for ids in sentences for part in ([bos_id], ids, [eos_id])])
    counts = _count_ngrams(text.astype(np.int64), len(words), order, eos_id)

    log10_probabilities = []
    log10_backoffs = []  # of each level's histories
    probabilities = np.array([1 / (len(words) - 1)])  # order 0: uniform over all words but <s>
    starts_with_bos = counts[0].word == bos_id
    for ngram_order, level in enumerate(counts, 1):
        if ngram_order > 1:
            starts_with_bos = starts_with_bos[level.prefix]
        adjusted_counts = level.count
        if ngram_order < order:
            # Use the number of distinct preceding words, unless no word can precede the n-gram.
            continuation_counts = np.bincount(
                counts[ngram_order].suffix, minlength=len(level.count)
            )
            adjusted_counts = np.where(starts_with_bos, adjusted_counts, continuation_counts)
        if ngram_order == 1:
            adjusted_counts = np.where(starts_with_bos, 0, adjusted_counts)
        discounts = _estimate_discounts(adjusted_counts)[np.minimum(adjusted_counts, 3)]
        history_counts = np.bincount(level.prefix, adjusted_counts, len(probabilities))
        history_discounts = np.bincount(level.prefix, discounts, len(probabilities))
        backoffs = np.where(
            history_counts > 0, history_discounts / np.maximum(history_counts, 1), 1.0
        )
        discounted = (adjusted_counts - discounts) / history_counts[level.prefix]
        probabilities = discounted + backoffs[level.prefix] * probabilities[level.suffix]
        log10_probabilities.append(np.log10(probabilities))
        log10_backoffs.append(np.log10(backoffs))
    log10_probabilities[0][bos_id] = LOG10_ZERO
    log10_backoffs.append(np.zeros(len(probabilities)))  # the highest order is no history
    levels = [
        NgramLevel(level.prefix, level.word, log10_probabilities[index], log10_backoffs[index + 1])
        for index, level in enumerate(counts)
    ]
    return BackoffModel(words, levels)


def _count_ngrams(text: Ints, num_words: int, order: int, eos_id: int) -> list[_NgramCounts]:
    """Count the n-grams of each order up to `order` that lie within one sentence of `text`."""
    zeros = np.zeros(num_words, np.int64)
    unigram_counts = np.bincount(text, minlength=num_words)
    levels = [_NgramCounts(zeros, zeros, np.arange(num_words), unigram_counts)]
    starts = np.arange(len(text))
    ngram_at_position = text  # the index, in the latest level, of the n-gram that starts there
    for prefix_length in range(1, order):
        starts = starts[text[starts + prefix_length - 1] != eos_id]
        # A key combines the prefix's index and the last word, so it fits in 64 bits.
        keys = ngram_at_position[starts] * num_words + text[starts + prefix_length]
        keys, ngram_indices, counts = np.unique(keys, return_inverse=True, return_counts=True)
        suffix = np.empty_like(keys)
        suffix[ngram_indices] = ngram_at_position[starts + 1]
        levels.append(_NgramCounts(keys // num_words, suffix, keys % num_words, counts))
        ngram_at_position = np.zeros_like(text)
        ngram_at_position[starts] = ngram_indices
    return levels


def _estimate_discounts(counts: Ints) -> Floats:
    """Return the discounts for counts of 0, 1, 2, and 3 or more.

    D_k = k - (k + 1) Y n_(k+1) / n_k, where Y = n_1 / (n_1 + 2 n_2) and n_k n-grams have count k.
    """
    n = np.bincount(np.minimum(counts, 5), minlength=5)[1:5].astype(float)  # n_1 to n_4
    if n[:3].all():
        k = np.arange(1, 4)
        discounts = k - (k + 1) * n[0] / (n[0] + 2 * n[1]) * n[1:] / n[:-1]
        if (discounts > 0).all():
            return np.array([0, *discounts])
    return np.array([0, *_FALLBACK_DISCOUNTS])

"""A back-off n-gram model as sorted arrays, with vectorised lookup."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pyaccent.arrays import Floats, Ints, find_sorted
from pyaccent.errors import PyaccentError

BOS_SYMBOL = "<s>"
EOS_SYMBOL = "</s>"
UNK_SYMBOL = "<unk>"
LOG10_ZERO = -99  # ARPA's convention

_MIN_BACKOFF_MASS = 1e-9


@dataclass(frozen=True)
class NgramLevel:
    """The n-grams of one order, sorted by prefix and then by word."""

    prefix: Ints  # the index of the history in the level below; 0 for unigrams
    word: Ints
    log10_probability: Floats
    log10_backoff: Floats

    @cached_property
    def keys(self) -> Ints:
        return (self.prefix.astype(np.int64) << 32) + self.word


@dataclass(frozen=True)
class BackoffModel:
    """An ARPA-style model, with the n-grams of order n in `levels[n - 1]`.

    An `ngrams` argument has shape (num_ngrams, n) and holds indices into `words`. Index -1
    matches nothing.
    """

    words: Sequence[str]
    levels: Sequence[NgramLevel]

    @property
    def num_ngrams(self) -> int:
        """The number of n-grams of all orders."""
        return sum(len(level.word) for level in self.levels)

    def get_ngrams(self, order: int) -> Ints:
        """Return the word ids of all n-grams of `order`, with shape (num_ngrams, order)."""
        level = self.levels[order - 1]
        if order == 1:
            return level.word[:, None]
        return np.column_stack([self.get_ngrams(order - 1)[level.prefix], level.word])

    def find_ngrams(self, ngrams: Ints) -> Ints:
        """Return each n-gram's index in its level, or -1. The empty n-gram has index 0."""
        indices: Ints = np.zeros(len(ngrams), np.int64)
        for level, words in zip(self.levels, ngrams.T, strict=False):
            indices = find_sorted(level.keys, (indices << 32) + words)
        return indices

    def score_ngrams(self, ngrams: Ints) -> Floats:
        """Return the log10 probability of each n-gram's last word given the rest, with back-off."""
        ngrams = ngrams[:, -len(self.levels) :]
        order = ngrams.shape[1]
        indices = self.find_ngrams(ngrams)
        # Index -1 selects the appended default.
        scores = np.append(self.levels[order - 1].log10_probability, LOG10_ZERO)[indices]
        if order > 1:
            missing_ngrams = ngrams[indices < 0]
            history_indices = self.find_ngrams(missing_ngrams[:, :-1])
            backoffs = np.append(self.levels[order - 2].log10_backoff, 0)[history_indices]
            scores[indices < 0] = backoffs + self.score_ngrams(missing_ngrams[:, 1:])
        return scores

    def add_order(
        self, ngrams: Ints, log10_probability: Floats, log10_backoff: Floats
    ) -> BackoffModel:
        """Return a copy with `ngrams`, which may be unsorted, as the next higher order."""
        prefix = self.find_ngrams(ngrams[:, :-1])
        level = NgramLevel(prefix, ngrams[:, -1], log10_probability, log10_backoff)
        _, sorted_indices = np.unique(level.keys, return_index=True)
        if (prefix < 0).any() or len(sorted_indices) < len(prefix):
            is_duplicate = np.bincount(sorted_indices, minlength=len(prefix)) == 0
            invalid_ngram = ngrams[np.flatnonzero((prefix < 0) | is_duplicate)[0]]
            text = " ".join(self.words[word] for word in invalid_ngram)
            raise PyaccentError(
                f"the n-gram '{text}' is duplicated, or its history is missing from the "
                "lower-order n-grams. Correct the model."
            )
        level = NgramLevel(
            prefix[sorted_indices],
            level.word[sorted_indices],
            log10_probability[sorted_indices],
            log10_backoff[sorted_indices],
        )
        return replace(self, levels=[*self.levels, level])

    def remap_vocabulary(self, words: Sequence[str]) -> BackoffModel:
        """Return a copy over `words`, a superset of its vocabulary. New words get probability 0."""
        word_ids = {word: word_id for word_id, word in enumerate(words)}
        id_map = np.array([word_ids[word] for word in self.words])
        added_ids = np.setdiff1d(np.arange(len(words)), id_map)
        model = BackoffModel(words, [])
        for order, level in enumerate(self.levels, 1):
            ngrams = id_map[self.get_ngrams(order)]
            log10_probability = level.log10_probability
            log10_backoff = level.log10_backoff
            if order == 1:
                ngrams = np.append(ngrams, added_ids)[:, None]
                log10_probability = np.append(
                    log10_probability, np.full_like(added_ids, LOG10_ZERO)
                )
                log10_backoff = np.append(log10_backoff, np.zeros_like(added_ids))
            model = model.add_order(ngrams, log10_probability, log10_backoff)
        return model

    def add_normalised_order(self, ngrams: Ints, log10_probability: Floats) -> BackoffModel:
        """Like add_order, and set the back-off weights that normalise the histories of `ngrams`."""
        model = self.add_order(ngrams, log10_probability, np.zeros(len(ngrams)))
        if not self.levels:
            return model
        backoff_mass, lower_order_mass = model.compute_backoff_mass(len(model.levels))
        histories = replace(
            self.levels[-1], log10_backoff=np.log10(backoff_mass / lower_order_mass)
        )
        return replace(model, levels=[*self.levels[:-1], histories, model.levels[-1]])

    def compute_backoff_mass(self, order: int) -> tuple[Floats, Floats]:
        """Return the numerator and denominator of the back-off weight of each (order - 1)-gram.

        They are the total probability of the words that have no explicit n-gram after that
        history: given the history, and given the history without its first word.
        """
        level = self.levels[order - 1]
        num_histories = len(self.levels[order - 2].word)
        lower_order_scores = self.score_ngrams(self.get_ngrams(order)[:, 1:])
        backoff_mass, lower_order_mass = (
            np.maximum(1 - np.bincount(level.prefix, 10**scores, num_histories), _MIN_BACKOFF_MASS)
            for scores in (level.log10_probability, lower_order_scores)
        )
        return backoff_mass, lower_order_mass

    def extract_ngrams(self, text: Ints) -> Ints:
        """Return the highest-order n-gram that ends at each word id of `text` other than <s>.

        `text` is a sequence of sentences, each between <s> and </s>. Positions before a
        sentence's <s> are filled with -1.
        """
        order = len(self.levels)
        is_start = text == self.words.index(BOS_SYMBOL)
        sentence_starts = np.maximum.accumulate(np.arange(len(text)) * is_start)
        positions = np.arange(len(text))[:, None] + np.arange(1 - order, 1)
        is_in_sentence = positions >= sentence_starts[:, None]
        return np.where(is_in_sentence, text[np.maximum(positions, 0)], -1)[~is_start]

"""Language model training text, encoded as one flat array of word ids.

In an encoded text, `SENTENCE_END_ID` follows each sentence, and `OOV_ID` replaces each
out-of-vocabulary word.
"""

from __future__ import annotations

import itertools
from array import array
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from pyaccent.arrays import Floats, Ints
from pyaccent.errors import PyaccentError
from pyaccent.lm.backoff import BackoffModel
from pyaccent.lm.combine import estimate_mixture_weights

MAX_TEXT_WORDS = 200_000_000  # counting n-grams takes about 100 bytes per word
OOV_ID = -1
SENTENCE_END_ID = -2
WORD_ID_BITS = 32  # a pair key is (first word id << WORD_ID_BITS) + second word id


def encode_sentences(sentences: Iterable[Sequence[str]], words: list[str], source: Path) -> Ints:
    """Return the non-empty `sentences` as an encoded text whose ids are indices into `words`.

    `source` is the path to name in error messages.
    """
    word_ids = {word: word_id for word_id, word in enumerate(words)}
    text = array("i")
    for sentence in filter(None, sentences):
        text.extend([*map(word_ids.get, sentence, itertools.repeat(OOV_ID)), SENTENCE_END_ID])
        if len(text) > MAX_TEXT_WORDS:
            raise PyaccentError(
                f"{source} has over {MAX_TEXT_WORDS:,} words. Estimate its language model with "
                "KenLM's lmplz, and pass the ARPA file with --lm."
            )
    if max(text, default=OOV_ID) < 0:
        raise PyaccentError(
            f"{source} has no words of the dictionary. Check its text, or remove it from the "
            "arguments."
        )
    return np.array(text)


def compute_pair_keys(text: Ints) -> Ints:
    """Return one key for each pair of adjacent ids in the int64 `text`, shape (len(text) - 1,).

    The key is -1 if the pair includes an out-of-vocabulary word or a sentence end.
    """
    is_word_pair = np.minimum(text[:-1], text[1:]) >= 0
    return np.where(is_word_pair, (text[:-1] << WORD_ID_BITS) + text[1:], -1)


def merge_compounds(text: Ints, pairs: Ints, first_compound_id: int) -> Ints:
    """Return `text` with each occurrence of `pairs[i]` replaced by `first_compound_id + i`.

    `pairs` holds sorted pairs of word ids, shape (compounds, 2). Overlapping occurrences are
    merged from left to right.
    """
    compound_keys = (pairs[:, 0] << WORD_ID_BITS) + pairs[:, 1]
    text_keys = compute_pair_keys(text)
    positions = np.flatnonzero(np.isin(text_keys, compound_keys))
    # Occurrences at consecutive positions share a word, so keep every second one of each run.
    is_run_start = np.diff(positions, prepend=-2) > 1
    run_starts = positions[is_run_start][np.cumsum(is_run_start) - 1]
    positions = positions[(positions - run_starts) % 2 == 0]
    merged = text.copy()
    merged[positions] = first_compound_id + np.searchsorted(compound_keys, text_keys[positions])
    return np.delete(merged, positions + 1)


def split_sentences(text: Ints, unknown_id: int) -> list[Ints]:
    """Return the word ids of each sentence of `text`, with `unknown_id` in place of `OOV_ID`."""
    word_ids = np.where(text == OOV_ID, unknown_id, text)
    sentences = np.split(word_ids, np.flatnonzero(text == SENTENCE_END_ID) + 1)
    return [sentence[:-1] for sentence in sentences[:-1]]


def score_encoded_text(model: BackoffModel, text: Ints) -> Floats:
    """Return the log10 probability of each in-vocabulary word and each sentence end of `text`.

    The last three words of `model` must be <unk>, <s> and </s>, in that order.
    """
    unknown_id, begin_id, end_id = range(len(model.words) - 3, len(model.words))
    sentences = split_sentences(text, unknown_id)
    word_ids = np.concatenate(
        [part for sentence in sentences for part in ([begin_id], sentence, [end_id])]
    )
    ngrams = model.extract_ngrams(word_ids)
    return model.score_ngrams(ngrams[ngrams[:, -1] != unknown_id])


def compute_text_perplexity(model: BackoffModel, text: Ints) -> float:
    """Return the perplexity of `model` on the in-vocabulary words and sentence ends of `text`."""
    return float(10 ** -score_encoded_text(model, text).mean())


def fit_interpolation_weights(models: Sequence[BackoffModel], dev_text: Ints) -> Floats:
    """Return the mixture weights of `models` that maximise the likelihood of `dev_text`."""
    probabilities = np.array([10 ** score_encoded_text(model, dev_text) for model in models])
    return estimate_mixture_weights(probabilities)

"""Estimate the word n-gram language model from transcripts and text files."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np

from pyaccent.data.validation import read_data_dir
from pyaccent.io.text import write_json, write_text_table
from pyaccent.lang.dictionary import Dictionary
from pyaccent.lang.directory import COMPOUNDS_FILE
from pyaccent.lang.encoded_text import (
    OOV_ID,
    SENTENCE_END_ID,
    compute_text_perplexity,
    encode_sentences,
    fit_interpolation_weights,
    merge_compounds,
    split_sentences,
)
from pyaccent.lang.text import LexiconMatcher, normalise_token, read_sentences
from pyaccent.lang.vocabulary import build_word_id_map, select_compound_pairs, select_vocabulary
from pyaccent.lang.writer import LM_FILE
from pyaccent.lm.arpa import MAX_ORDER, write_arpa
from pyaccent.lm.combine import interpolate_models
from pyaccent.lm.kneser_ney import estimate_kneser_ney
from pyaccent.log import logger
from pyaccent.options import require_between
from pyaccent.runtime.step import step


@dataclass(frozen=True)
class LmOptions:
    order: Annotated[int, "n-gram order"] = 4
    vocabulary: Annotated[int, "maximum vocabulary size, including compounds"] = 65_000
    compounds: Annotated[int, "number of frequent word pairs to merge, as in GOING_TO"] = 0

    def __post_init__(self) -> None:
        require_between(self, 2, MAX_ORDER, "order")
        require_between(self, 1, 1e7, "vocabulary")
        require_between(self, 0, self.vocabulary - 1, "compounds")


@step
def train_lm(
    dict_dir: Annotated[Path, "dictionary directory, from steps/prepare_dict.sh"],
    dev_dir: Annotated[Path, "data directory whose transcripts tune the interpolation weights"],
    sources: Annotated[list[Path], "data directories, or text files with one sentence per line"],
    out_dir: Annotated[Path, "output directory for lm.arpa, lm.json and compounds"],
    options: LmOptions,
    *,
    test_dir: Annotated[Path | None, "test data directory, whose sentences are held out"] = None,
) -> None:
    """Estimate a Kneser-Ney language model for each source, and interpolate them into lm.arpa.

    The vocabulary is the dictionary's most probable words under the sources' interpolated unigram
    models. Both interpolations are fitted on the dev transcripts, so lines of text files that
    equal a dev sentence are skipped, as are those that equal a sentence of --test-dir.
    """
    lexicon = Dictionary.read(dict_dir).lexicon
    matcher = LexiconMatcher(lexicon)
    words = sorted(word for word in lexicon if normalise_token(word))
    dev_sentences = [tuple(matcher(line)) for line in read_sentences(dev_dir)]
    dev_text = encode_sentences(dev_sentences, words, dev_dir)
    held_out = set(dev_sentences)
    if test_dir:
        test_data = read_data_dir(test_dir)
        test_text = test_data.get_table("partial_text") | test_data.get_table("text")
        held_out.update(tuple(matcher(line)) for line in test_text.values())
    texts = []
    for source in sources:
        sentences = _read_training_sentences(source, matcher, held_out)
        texts.append(encode_sentences(sentences, words, source))

    max_simple_words = options.vocabulary - options.compounds
    selected_ids = select_vocabulary(texts, dev_text, len(words), max_simple_words)
    id_map = build_word_id_map(selected_ids, len(words))
    words = [words[word_id] for word_id in selected_ids]
    dev_text = id_map[dev_text]
    texts = [id_map[text] for text in texts]
    dev_word_count = np.count_nonzero(dev_text != SENTENCE_END_ID)
    oov_percent = 100 * np.count_nonzero(dev_text == OOV_ID) / dev_word_count

    pairs = select_compound_pairs(texts, options.compounds, words, set(lexicon))
    compounds = {
        f"{words[first]}_{words[second]}": f"{words[first]} {words[second]}"
        for first, second in pairs.tolist()
    }
    dev_text = merge_compounds(dev_text, pairs, len(words))
    texts = [merge_compounds(text, pairs, len(words)) for text in texts]
    words += compounds

    source_models = [
        estimate_kneser_ney(split_sentences(text, len(words)), words, options.order)
        for text in texts
    ]
    weights = fit_interpolation_weights(source_models, dev_text)
    model = interpolate_models(source_models, weights)
    write_arpa(model, out_dir / LM_FILE)
    write_text_table(out_dir / COMPOUNDS_FILE, compounds)
    perplexity = compute_text_perplexity(model, dev_text)
    summary = {
        "words": len(words),
        "ngrams": [len(level.word) for level in model.levels],
        "weights": dict(zip(map(str, sources), weights.round(4).tolist(), strict=True)),
        "dev_perplexity": round(perplexity, 3),
        "dev_unknown_percent": round(oov_percent, 2),
    }
    write_json(out_dir / "lm.json", summary)
    logger.info(
        "%d words, %d n-grams. Dev perplexity %.1f, dev OOV rate %.1f%%.",
        len(words),
        model.num_ngrams,
        perplexity,
        oov_percent,
    )


def _read_training_sentences(
    source: Path, matcher: LexiconMatcher, held_out: set[tuple[str, ...]]
) -> Iterator[tuple[str, ...]]:
    """Yield the sentences of `source`. Those in `held_out` are skipped if it is a text file."""
    is_text_file = source.is_file()
    skipped_count = 0
    for line in read_sentences(source):
        sentence = tuple(matcher(line))
        if is_text_file and sentence in held_out:
            skipped_count += 1
        else:
            yield sentence
    if skipped_count:
        logger.info("%s: skipped %d lines that are dev or test sentences.", source, skipped_count)

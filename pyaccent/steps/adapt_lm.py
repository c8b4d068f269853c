"""Adapt a language model to each region by interpolation with the region's transcripts."""

from __future__ import annotations

import shutil
from collections import defaultdict
from pathlib import Path
from typing import Annotated

import numpy as np

from pyaccent.arrays import Ints
from pyaccent.data.validation import read_data_dir
from pyaccent.errors import PyaccentError
from pyaccent.io.report_tables import write_report_tables
from pyaccent.io.text import read_text_table, write_json
from pyaccent.lang.directory import COMPOUNDS_FILE
from pyaccent.lang.encoded_text import (
    compute_text_perplexity,
    encode_sentences,
    fit_interpolation_weights,
    merge_compounds,
    split_sentences,
)
from pyaccent.lang.text import LexiconMatcher, get_transcripts
from pyaccent.lang.writer import LM_FILE
from pyaccent.lm.arpa import read_arpa, write_arpa
from pyaccent.lm.backoff import BOS_SYMBOL, EOS_SYMBOL, UNK_SYMBOL, BackoffModel
from pyaccent.lm.combine import interpolate_models
from pyaccent.lm.kneser_ney import estimate_kneser_ney
from pyaccent.log import logger
from pyaccent.runtime.step import step

# A regional model's weight is shrunk towards this prior, which counts as this many dev words.
_PRIOR_WEIGHT = 0.3
_PRIOR_WORD_COUNT = 300


@step
def adapt_lm(
    train_dir: Annotated[Path, "training data directory, with transcripts and regions"],
    dev_dir: Annotated[Path, "data directory whose transcripts tune the interpolation weights"],
    lm: Annotated[Path, "an ARPA file, or the output of steps/train_lm.sh"],
    out_dir: Annotated[Path, "output directory, with one numbered subdirectory per region"],
) -> None:
    """For each region, interpolate a language model with a model of the region's transcripts.

    The output is an input of steps/make_accent_graphs.sh. Each region's interpolation weight is
    fitted on its dev transcripts. perplexities.tsv has the dev perplexity before and after.
    """
    base_model = read_arpa(lm / LM_FILE if lm.is_dir() else lm)
    compounds = read_text_table(lm / COMPOUNDS_FILE) if (lm / COMPOUNDS_FILE).exists() else {}
    special_words = [UNK_SYMBOL, BOS_SYMBOL, EOS_SYMBOL]
    simple_words = sorted(set(base_model.words) - {*special_words, *compounds})
    compound_words, pairs = _sort_compounds(compounds, simple_words)
    words = [*simple_words, *compound_words]
    base_model = base_model.remap_vocabulary([*words, *special_words])

    train_texts = _read_texts_by_region(train_dir, simple_words, pairs)
    dev_texts = _read_texts_by_region(dev_dir, simple_words, pairs)
    if not train_texts:
        raise PyaccentError(f"{train_dir} has no regions. List them in spk2region or utt2lang.")
    rows = []
    for region_number, (region, text) in enumerate(train_texts.items(), 1):
        sentences = split_sentences(text, len(words))
        regional_model = estimate_kneser_ney(sentences, words, len(base_model.levels))
        dev_text = dev_texts.get(region)
        weight = _estimate_regional_weight(regional_model, base_model, dev_text)
        adapted_model = interpolate_models(
            [regional_model, base_model], np.array([weight, 1 - weight])
        )

        region_dir = out_dir / str(region_number)
        region_dir.mkdir()
        write_arpa(adapted_model, region_dir / LM_FILE)
        if compounds:
            shutil.copyfile(lm / COMPOUNDS_FILE, region_dir / COMPOUNDS_FILE)
        perplexities = [
            "" if dev_text is None else f"{compute_text_perplexity(model, dev_text):.2f}"
            for model in (base_model, adapted_model)
        ]
        rows.append([region, f"{weight:.3f}", *perplexities])
        logger.info("%s: interpolation weight %s; dev perplexity from %s to %s.", *rows[-1])
    write_json(out_dir / "accents.json", list(train_texts))
    header = "region", "weight", "dev_perplexity_before", "after"
    write_report_tables(out_dir, {"perplexities": ("Language models by region", header, rows)})


def _sort_compounds(compounds: dict[str, str], simple_words: list[str]) -> tuple[list[str], Ints]:
    """Return the compounds and their parts' word ids, shape (compounds, 2), sorted by those ids."""
    word_ids = {word: word_id for word_id, word in enumerate(simple_words)}
    entries = sorted(
        ([word_ids[part] for part in parts.split()], compound)
        for compound, parts in compounds.items()
    )
    pairs = np.array([part_ids for part_ids, _ in entries], np.int64).reshape(-1, 2)
    return [compound for _, compound in entries], pairs


def _read_texts_by_region(data_dir: Path, simple_words: list[str], pairs: Ints) -> dict[str, Ints]:
    """Return each region's transcripts as one array of word ids, with the `pairs` merged."""
    data = read_data_dir(data_dir)
    regions = data.get_regions()
    matcher = LexiconMatcher(simple_words)
    sentences_by_region = defaultdict(list)
    for utterance_id, line in get_transcripts(data).items():
        if region := regions.get(utterance_id):
            sentences_by_region[region].append(matcher(line))
    texts = {}
    for region, sentences in sorted(sentences_by_region.items()):
        text = encode_sentences(sentences, simple_words, data_dir).astype(np.int64)
        texts[region] = merge_compounds(text, pairs, len(simple_words))
    return texts


def _estimate_regional_weight(
    regional_model: BackoffModel, base_model: BackoffModel, dev_text: Ints | None
) -> float:
    """Return the weight of `regional_model` that fits `dev_text`, shrunk towards the prior."""
    if dev_text is None:
        return _PRIOR_WEIGHT
    fitted_weight = fit_interpolation_weights([regional_model, base_model], dev_text)[0]
    weighted_sum = fitted_weight * len(dev_text) + _PRIOR_WEIGHT * _PRIOR_WORD_COUNT
    return weighted_sum / (len(dev_text) + _PRIOR_WORD_COUNT)

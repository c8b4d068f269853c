"""Train an n-gram model of each accent's Gaussian index sequences."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Annotated

import numpy as np

from pyaccent.accent.gmms import AccentGmms
from pyaccent.accent.index_lms import (
    IndexLmOptions,
    encode_gaussian_indices,
    read_index_units,
    subsample_by_speaker,
)
from pyaccent.accent.labels import get_utterance_accent_indices
from pyaccent.arrays import Ints
from pyaccent.data.validation import read_data_dir
from pyaccent.errors import PyaccentError
from pyaccent.io.records import read_record
from pyaccent.io.tables import read_archive
from pyaccent.lm.arpa import write_arpa
from pyaccent.lm.kneser_ney import estimate_kneser_ney
from pyaccent.lm.units import train_bpe_model
from pyaccent.log import logger
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step


@step
def train_index_lms(
    data_dir: Annotated[Path, "training data, with accent labels"],
    indices_dir: Annotated[Path, "its index sequences, from steps/make_index_seqs.sh"],
    out_dir: Annotated[Path, "output directory for the language models and the tokenizer"],
    options: IndexLmOptions,
    jobs: Jobs = Jobs(),
    *,
    units: Annotated[int, "first learn this many SentencePiece units of several indices"] = 0,
) -> None:
    """Estimate a modified Kneser-Ney model of each accent's index sequences, as <n>.arpa."""
    tokenizer = AccentGmms.read(indices_dir)
    data = read_data_dir(data_dir)
    accent_indices = get_utterance_accent_indices(tokenizer.accents, data.get_accents())
    gmm_order = tokenizer.gmms[0].num_gaussians
    sequences_by_accent: list[list[Ints]] = [[] for _ in tokenizer.accents]
    speakers_by_accent: list[list[str]] = [[] for _ in tokenizer.accents]
    for key, indices in read_archive(indices_dir / "indices.ark", read_record):
        accent_index = accent_indices.get(key, -1)
        if accent_index >= 0:
            sequences_by_accent[accent_index].append(indices.astype(np.int16))
            speakers_by_accent[accent_index].append(data.utt2spk[key])
    for accent, sequences in zip(tokenizer.accents, sequences_by_accent, strict=True):
        if not sequences:
            raise PyaccentError(
                f"{indices_dir} has no {accent} utterance of {data_dir}. Run "
                f"steps/make_index_seqs.sh on {data_dir}."
            )
    sequences_by_accent = list(map(subsample_by_speaker, sequences_by_accent, speakers_by_accent))

    if units > 0:
        sequences_by_gmm = sequences_by_accent
        if tokenizer.is_shared:
            sequences_by_gmm = [[sequence for group in sequences_by_accent for sequence in group]]
        learn = functools.partial(train_bpe_model, num_symbols=gmm_order, max_merges=units)
        for gmm_index, unit_model in enumerate(jobs.map(learn, sequences_by_gmm, "Learning units")):
            (out_dir / f"{gmm_index}.units").write_bytes(unit_model)
    write_model = functools.partial(
        _write_index_lm, out_dir.absolute(), tokenizer.is_shared, gmm_order, options.ngram
    )
    tasks = list(enumerate(sequences_by_accent))
    ngram_count = sum(jobs.map(write_model, tasks, "Estimating index LMs"))
    tokenizer.write(out_dir)
    logger.info(
        "Estimated %d %d-gram models, with %d n-grams.", len(tasks), options.ngram, ngram_count
    )


def _write_index_lm(
    directory: Path, is_shared: bool, gmm_order: int, ngram_order: int, task: tuple[int, list[Ints]]
) -> int:
    """Estimate and write the model of one (accent index, sequences). Return its n-gram count."""
    accent_index, sequences = task
    unit_model = read_index_units(directory, 0 if is_shared else accent_index)
    vocabulary = [str(token) for token in range(len(unit_model) if unit_model else gmm_order)]
    sentences = (encode_gaussian_indices(sequence, unit_model) for sequence in sequences)
    model = estimate_kneser_ney(sentences, vocabulary, ngram_order)
    write_arpa(model, directory / f"{accent_index}.arpa")
    return sum(len(level.word) for level in model.levels)

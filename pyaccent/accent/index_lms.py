"""Gaussian tokenisation (Choueiter et al., section 5): n-gram models of best-Gaussian indices."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated

import numpy as np

from pyaccent.accent.gmms import AccentGmms
from pyaccent.arrays import Floats, Ints
from pyaccent.errors import add_error_context
from pyaccent.extras import import_extra
from pyaccent.frontend.features import Features
from pyaccent.io.streams import open_file
from pyaccent.lm.arpa import MAX_ORDER, NgramScorer
from pyaccent.lm.units import BpeTokeniser
from pyaccent.metrics.weights import compute_capped_speaker_weights
from pyaccent.options import require_between


@dataclass(frozen=True)
class IndexLmOptions:
    ngram: Annotated[int, "n-gram order"] = 2

    def __post_init__(self) -> None:
        require_between(self, 2, MAX_ORDER, "ngram")


@dataclass(frozen=True)
class IndexLms:
    """A classifier with GMMs as its tokenizer, and a language model, <n>.arpa, for each accent.

    An optional SentencePiece model for each GMM, <n>.units, merges indices into longer units.
    """

    directory: Path
    tokenizer: AccentGmms

    @classmethod
    def read(cls, directory: Path) -> IndexLms:
        import_extra("kenlm")  # fail once here, and not once per recording
        return cls(directory, AccentGmms.read(directory))

    @property
    def accents(self) -> list[str]:
        return self.tokenizer.accents

    def validate_features(self, features: Features) -> Features:
        """Return `features` for scoring, or raise if they do not match the training features."""
        return self.tokenizer.validate_features(features)

    @cached_property
    def _language_models(self) -> list[NgramScorer]:
        return [NgramScorer(self.directory / f"{index}.arpa") for index in range(len(self.accents))]

    @cached_property
    def _unit_models(self) -> list[BpeTokeniser | None]:
        gmm_count = len(self.tokenizer.gmms)
        return [read_index_units(self.directory, index) for index in range(gmm_count)]

    def compute_scores(self, features: Floats, gender: str = "") -> Floats:
        """Return each accent's log probability per frame of `features`. `gender` is ignored.

        It is per frame, not per token, since accents split the same frames into different numbers
        of units.
        """
        index_sequences = self.tokenizer.find_best_gaussians(features)
        sentences = [
            " ".join(map(str, encode_gaussian_indices(indices, unit_model).tolist()))
            for indices, unit_model in zip(index_sequences, self._unit_models, strict=True)
        ]
        if self.tokenizer.is_shared:
            sentences *= len(self.accents)
        log10_probabilities = [
            language_model.score_sentence(sentence)
            for language_model, sentence in zip(self._language_models, sentences, strict=True)
        ]
        return np.array(log10_probabilities) * np.log(10) / len(features)


def has_index_lms(directory: Path) -> bool:
    return (directory / "0.arpa").exists()


def subsample_by_speaker(sequences: list[Ints], speakers: list[str]) -> list[Ints]:
    """Keep a random part of each speaker's `sequences`, in proportion to the speaker's weight.

    Kneser-Ney discounts need integer counts, so the n-grams themselves cannot be weighted.
    """
    lengths = [len(sequence) for sequence in sequences]
    weights = compute_capped_speaker_weights(speakers, lengths)
    frame_quotas = defaultdict[str, float](float)
    for speaker, weighted_length in zip(speakers, weights * lengths, strict=True):
        frame_quotas[speaker] += weighted_length
    kept = {}
    for index in np.random.default_rng(0).permutation(len(sequences)).tolist():
        quota = round(frame_quotas[speakers[index]])
        if quota > 0:
            kept[index] = sequences[index][:quota]
            frame_quotas[speakers[index]] -= lengths[index]
    return [kept[index] for index in sorted(kept)]


def read_index_units(directory: Path, gmm_index: int) -> BpeTokeniser | None:
    """Return a GMM's SentencePiece model, or None if the system in `directory` uses no units."""
    if not (directory / "0.units").exists():
        return None
    path = directory / f"{gmm_index}.units"
    with open_file(path) as stream, add_error_context(path):
        return BpeTokeniser(stream.read())


def encode_gaussian_indices(indices: Ints, unit_model: BpeTokeniser | None) -> Ints:
    """Return the language model's tokens: the unit ids of `indices`, or `indices` themselves."""
    return unit_model.encode(indices) if unit_model else indices

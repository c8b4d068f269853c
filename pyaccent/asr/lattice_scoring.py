"""Best-path and consensus decoding of lattices, and tuning of the LM weight and word penalty."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from pyaccent.arrays import Floats
from pyaccent.asr.confidence import (
    compute_confidence_features,
    compute_graph_cost_features,
    fit_confidence_weights,
    mark_correct_words,
    predict_confidences,
)
from pyaccent.asr.lattice_generation import read_lattices
from pyaccent.corpora.broadcast_transcripts import select_training_words
from pyaccent.errors import PyaccentError
from pyaccent.lang.directory import Lang
from pyaccent.lang.text import normalise_text
from pyaccent.lattice.combine import union_lattices
from pyaccent.lattice.consensus import decode_mbr
from pyaccent.lattice.model import Lattice
from pyaccent.lattice.paths import find_best_path
from pyaccent.metrics.sclite import count_sclite_errors
from pyaccent.metrics.wer import WordErrors
from pyaccent.runtime.threads import map_threads

_USUAL_LM_WEIGHTS = (3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 18, 21, 24, 28, 33, 40, 48)
# Encoder features need the larger weights, and the rescoring decoder also uses them.
_LM_WEIGHTS = (*_USUAL_LM_WEIGHTS, 58, 70, 85, 100, 125, 160, 200, 260)
# A larger weight must lower the cost by this fraction. On other features, such weights leave only
# the lattices' pruning to limit the words, which can tie with the optimum and generalises badly.
_MIN_LARGE_WEIGHT_GAIN = 0.01
_WORD_PENALTIES = (0.0, 0.5, 1.0)  # Kaldi's; the best paths for higher ones have been pruned
# At a high WER, deleting words costs little, and weights that do so generalise badly to other
# speakers. The tuning objective therefore adds this times |deletions - insertions|.
_IMBALANCE_PENALTY = 0.2
# The weight of a first-pass lattice: enough to lower a word's confidence, not to replace the word.
_FIRST_PASS_ODDS = 0.02


@dataclass(frozen=True)
class Hypothesis:
    """The recognised words of an utterance. Only consensus decoding gives confidences."""

    words: tuple[str, ...] = ()
    confidences: tuple[float, ...] = ()
    confidence_features: Floats | None = field(default=None, compare=False)  # a row for each word

    def count_errors(self, reference: Sequence[str]) -> WordErrors:
        """Return sclite's error counts against `reference`, after text normalisation."""
        return count_sclite_errors(reference, normalise_text(" ".join(self.words)))


@dataclass(frozen=True)
class ScoringWeights:
    """The settings that turn lattices into words, as stored in weights.json."""

    lm_weight: float = 12.0  # the inverse of the acoustic scale
    penalty: float = 0.0  # word insertion penalty
    consensus: bool = False
    calibration: Sequence[float] = ()  # logistic regression; if empty, confidences are posteriors
    first_pass: bool = False  # the lattices are a decoder-rescored one and its first-pass input

    def decode_lattices(self, lattices: Sequence[Lattice], lang: Lang) -> Hypothesis:
        """Return the consensus of one utterance's `lattices`, or the best path of the first.

        Compound words are split into their parts.
        """
        if not lattices:
            return Hypothesis()
        if self.consensus:
            return self._decode_consensus(lattices, lang)
        lattice = lattices[0]
        path = find_best_path(
            lattice, lattice.compute_arc_costs(1 / self.lm_weight, penalty=self.penalty)
        )
        word_ids = lattice.get_path_words(path).tolist()
        words = [lang.words[part] for word_id in word_ids for part in lang.split_compound(word_id)]
        return Hypothesis(tuple(words))

    def _decode_consensus(self, lattices: Sequence[Lattice], lang: Lang) -> Hypothesis:
        costs = [
            lattice.compute_arc_costs(1 / self.lm_weight, penalty=self.penalty)
            for lattice in lattices
        ]
        odds = _FIRST_PASS_ODDS if self.first_pass else 1
        sausage = decode_mbr(*union_lattices(lattices, costs, odds))
        compounds = [lang.split_compound(word_id) for word_id in sausage.words.tolist()]
        words = tuple(lang.words[part] for parts in compounds for part in parts)
        if not words:
            return Hypothesis()

        # The parts of a compound share its posterior, and divide its duration equally.
        part_counts = np.array([len(parts) for parts in compounds])
        frame_counts = (np.ptp(sausage.compute_word_times(), axis=1) / part_counts).repeat(
            part_counts
        )
        posteriors = sausage.confidences.repeat(part_counts)
        features = compute_confidence_features(posteriors, frame_counts, words)
        if self.first_pass:
            cost_features = compute_graph_cost_features(lattices[0], costs[0], sausage.words)
            features = np.hstack([features, cost_features.repeat(part_counts, axis=0)])
        scores = predict_confidences(features, self.calibration) if self.calibration else posteriors
        return Hypothesis(words, tuple(scores.tolist()), features)


@dataclass(frozen=True)
class LatticeScorer:
    """Decodes the lattices of one or more decode directories, and tunes the weights for that."""

    decode_dirs: Sequence[Path]
    lang: Lang
    num_threads: int

    def decode_utterances(
        self, keys: Container[str], candidates: Sequence[ScoringWeights]
    ) -> Iterator[tuple[str, list[Hypothesis]]]:
        """Yield (utterance id, a hypothesis for each of `candidates`) for the ids in `keys`."""

        def decode_record(record: tuple[str, list[Lattice]]) -> tuple[str, list[Hypothesis]]:
            key, lattices = record
            return key, [weights.decode_lattices(lattices, self.lang) for weights in candidates]

        def is_small_record(record: tuple[str, list[Lattice]]) -> bool:
            _, lattices = record
            return lattices[0].is_small

        records = self._join_lattices(keys)
        return map_threads(decode_record, records, self.num_threads, is_small_record)

    def tune_weights(
        self, references: Mapping[str, list[str]], by_consensus: bool, first_pass: bool = False
    ) -> ScoringWeights:
        """Return the weights with the fewest errors on `references`, by grid search.

        Consensus decoding is slower, so it is tried only near the optimum for the best path. Its
        confidences are then calibrated.
        """
        grid = [
            [ScoringWeights(lm_weight, penalty) for penalty in _WORD_PENALTIES]
            for lm_weight in _LM_WEIGHTS
        ]
        costs = self._evaluate_grid(references, grid)
        row, column = _find_smoothed_minimum(costs)
        usual_costs = costs[: len(_USUAL_LM_WEIGHTS)]
        is_large = row >= len(usual_costs)
        if is_large and costs[row, column] > (1 - _MIN_LARGE_WEIGHT_GAIN) * usual_costs.min():
            row, column = _find_smoothed_minimum(usual_costs)
        if not by_consensus:
            return grid[row][column]
        lm_weights = _LM_WEIGHTS[max(row - 1, 0) : row + 2]
        penalties = _WORD_PENALTIES[max(column - 2, 0) : column + 2]
        template = ScoringWeights(consensus=True, first_pass=first_pass)
        grid = [
            [replace(template, lm_weight=lm_weight, penalty=penalty) for penalty in penalties]
            for lm_weight in lm_weights
        ]
        row, column = _find_smoothed_minimum(self._evaluate_grid(references, grid))
        return self._calibrate_confidences(grid[row][column], references)

    def _calibrate_confidences(
        self, weights: ScoringWeights, references: Mapping[str, list[str]]
    ) -> ScoringWeights:
        """Return the consensus `weights` with `calibration` fitted on `references`."""
        features = []
        is_correct = []
        for key, (hypothesis,) in self.decode_utterances(references, [weights]):
            if hypothesis.confidence_features is not None:
                features.append(hypothesis.confidence_features)
                reference_words = select_training_words(references[key])
                words = [word.upper() for word in hypothesis.words]
                is_correct += mark_correct_words(reference_words, words)
        if not features:
            return weights
        calibration = fit_confidence_weights(np.vstack(features), np.array(is_correct))
        return replace(weights, calibration=calibration)

    def _evaluate_grid(
        self, references: Mapping[str, list[str]], grid: list[list[ScoringWeights]]
    ) -> Floats:
        """Return the error count plus the imbalance penalty, in the shape of `grid`."""
        candidates = list(itertools.chain(*grid))
        totals = [WordErrors()] * len(candidates)
        for key, hypotheses in self.decode_utterances(references, candidates):
            # Many candidates give the same words, which are aligned only once.
            distinct_words = {hypothesis.words for hypothesis in hypotheses}
            errors = {
                words: Hypothesis(words).count_errors(references[key]) for words in distinct_words
            }
            for index, hypothesis in enumerate(hypotheses):
                totals[index] = totals[index] + errors[hypothesis.words]
        costs = [
            total.errors + _IMBALANCE_PENALTY * abs(total.deletions - total.insertions)
            for total in totals
        ]
        return np.reshape(costs, (len(grid), -1))

    def _join_lattices(self, keys: Container[str]) -> Iterator[tuple[str, list[Lattice]]]:
        """Yield each utterance with its lattices from all directories that have one.

        The archives are read in lockstep, so few lattices are buffered if their orders agree.
        """
        pending: dict[str, dict[int, Lattice]] = {}
        archives = [self._read_selected_lattices(path, keys) for path in self.decode_dirs]
        for records in itertools.zip_longest(*archives):
            for archive_index, record in enumerate(records):
                if record is None:
                    continue
                key, lattice = record
                pending.setdefault(key, {})[archive_index] = lattice
                if len(pending[key]) == len(archives):
                    lattices = pending.pop(key)
                    yield key, [lattices[index] for index in range(len(archives))]
        for key, lattices in pending.items():
            yield key, list(lattices.values())

    def _read_selected_lattices(
        self, decode_dir: Path, keys: Container[str]
    ) -> Iterator[tuple[str, Lattice]]:
        """Yield the non-empty lattices of `keys`, and raise if there are none."""
        has_lattices = False
        for key, lattice in read_lattices(decode_dir, self.lang):
            if key in keys and lattice.num_arcs:
                has_lattices = True
                yield key, lattice
        if not has_lattices:
            raise PyaccentError(
                f"{decode_dir} has no lattice for any utterance of this data directory. "
                "Run steps/decode_data.sh on it first."
            )


def _find_smoothed_minimum(costs: Floats) -> tuple[int, int]:
    """Return the (row, column) of the minimum after 3 x 3 binomial smoothing; of ties, the median.

    Error counts are noisy, so the unsmoothed minimum would overfit.
    """
    windows = sliding_window_view(np.pad(costs, 1, "edge"), (3, 3))
    smoothed = (windows * np.outer([1, 2, 1], [1, 2, 1])).sum(axis=(2, 3))
    rows, columns = np.nonzero(smoothed == smoothed.min())
    middle = len(rows) // 2
    return int(rows[middle]), int(columns[middle])

"""Candidates in Whisper's adaptation: a model with its dev hypotheses, and the rule for a gain.

A candidate's directory has the model in model/, and the hypotheses beside it, since they name
speakers. Each step compares a new candidate with the previous one, and keeps the better.
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from pyaccent.accent.audit import collect_fingerprints
from pyaccent.data.directory import DataDir, Table
from pyaccent.inference.classifier import FINGERPRINTS_FILE
from pyaccent.inference.evaluated_systems import RecogniserSystem
from pyaccent.inference.whisper import WhisperModel
from pyaccent.io.text import read_text_table, write_text_table
from pyaccent.log import logger
from pyaccent.metrics.normalisation import normalise_for_scoring
from pyaccent.metrics.paired import compute_paired_p_value
from pyaccent.metrics.wer import WordErrors
from pyaccent.runtime.jobs import Jobs

MODEL_DIRECTORY = "model"
HYPOTHESES_FILE = "dev_text"

# Two-sided, over utterances. An accent's adapter is one of several tries, and seldom gains.
MAX_POOLED_P_VALUE = 0.5
_MAX_ACCENT_P_VALUE = 0.2


@dataclass(frozen=True)
class DevComparison:
    """Two systems' WERs on the same utterances, in per cent."""

    wer: float
    baseline_wer: float
    p_value: float

    def is_gain(self, max_p_value: float = _MAX_ACCENT_P_VALUE) -> bool:
        return self.wer < self.baseline_wer and self.p_value < max_p_value

    def __str__(self) -> str:
        return f"dev WER {self.wer:.1f}% against {self.baseline_wer:.1f}%, p = {self.p_value:.2f}"


def extend_fingerprints(source_dir: Path, data: DataDir, model_dir: Path, jobs: Jobs) -> None:
    """Write to `model_dir` the audio fingerprints of `data`, and any of the model `source_dir`."""
    fingerprints = dict.fromkeys(collect_fingerprints(data, {}, jobs), "")
    if (source_dir / FINGERPRINTS_FILE).exists():
        fingerprints |= read_text_table(source_dir / FINGERPRINTS_FILE)
    write_text_table(model_dir / FINGERPRINTS_FILE, fingerprints)


def transcribe_dev_set(model: WhisperModel, data: DataDir, path: Path, threads: int) -> Table:
    """Transcribe `data` as `pyaccent evaluate` does, and write the hypotheses to `path` too."""
    output = RecogniserSystem("Whisper", model, None).transcribe_corpus(data, None, threads)
    for failure in output.failures:
        logger.warning("%s", failure)
    write_text_table(path, output.texts)
    return output.texts


def compare_with_candidate(hypotheses: Table, candidate_dir: Path, data: DataDir) -> DevComparison:
    """Compare `hypotheses` with those in `candidate_dir`, on the utterances of `data`."""
    references = {key: normalise_for_scoring(text) for key, text in data.tables["text"].items()}

    def count_errors(texts: Table) -> list[int]:
        return [
            WordErrors.from_transcripts(words, normalise_for_scoring(texts.get(key, ""))).errors
            for key, words in references.items()
        ]

    error_counts = count_errors(hypotheses)
    baseline_counts = count_errors(read_text_table(candidate_dir / HYPOTHESES_FILE))
    word_count = max(1, sum(map(len, references.values())))
    return DevComparison(
        100 * sum(error_counts) / word_count,
        100 * sum(baseline_counts) / word_count,
        compute_paired_p_value(error_counts, baseline_counts),
    )

"""The results of the recipe's recognisers, read from scoring directories and pooled over folds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import Any

from pyaccent.asr.score_dir import SPEAKER_ERRORS_FILE
from pyaccent.data.ids import unescape_id
from pyaccent.errors import PyaccentError
from pyaccent.io.text import read_text_table, read_tsv
from pyaccent.metrics.wer import WordErrors
from pyaccent.report.caveats import read_corpus_metadata
from pyaccent.report.comparison import ErrorCount, PairedChange, compare_word_error_rates
from pyaccent.runtime.step import read_step_history

_NO_REGION = "all"
_STOCK_SUFFIX = "_stock"


@dataclass(frozen=True)
class RecognitionResult:
    """One recogniser's word errors on one set, pooled over any folds."""

    errors: dict[tuple[str, str], WordErrors]  # keyed by (speaker, region)

    @classmethod
    def read(cls, score_dirs: Sequence[Path]) -> RecognitionResult:
        """Pool the per-speaker error counts of those `score_dirs` that exist."""
        errors = {}
        for score_dir in filter(Path.is_dir, score_dirs):
            for row in read_tsv(score_dir / SPEAKER_ERRORS_FILE):
                counts = [int(row[field.name]) for field in fields(WordErrors)]
                errors[row["speaker"], row["region"] or _NO_REGION] = WordErrors(*counts)
        return cls(errors)

    @property
    def regions(self) -> list[str]:
        return sorted({region for _, region in self.errors})

    @property
    def speaker_count(self) -> int:
        return len({speaker for speaker, _ in self.errors})

    def sum_errors(self, region: str | None = None) -> WordErrors:
        """Return the total errors of the speakers of `region`, or of all speakers."""
        total = WordErrors()
        for (_, speaker_region), errors in self.errors.items():
            if region in (None, speaker_region):
                total += errors
        return total

    def list_error_counts(self, system: str = "", set_name: str = "") -> list[ErrorCount]:
        return [
            ErrorCount(system, set_name, speaker, region, errors.words, errors.errors)
            for (speaker, region), errors in self.errors.items()
        ]

    def compare_with(self, baseline: RecognitionResult) -> PairedChange:
        """Return the change in WER from `baseline`, which has the same speakers."""
        return compare_word_error_rates(baseline.list_error_counts(), self.list_error_counts())


@dataclass
class ScoredRecogniser:
    """One row of wer.tsv."""

    name: str
    fold_dirs: list[Path]
    table_id: str  # the second paper's table that it belongs in; 5 is beyond the paper
    dev: RecognitionResult  # empty if it has no score_dev
    test: RecognitionResult
    baseline: ScoredRecogniser | None = None

    @cached_property
    def wer(self) -> float:
        return self.test.sum_errors().rate

    @cached_property
    def change(self) -> PairedChange | None:
        """The change in test WER from `baseline`."""
        return self.test.compare_with(self.baseline.test) if self.baseline else None

    @cached_property
    def corpus_metadata(self) -> dict[str, Any]:
        return read_corpus_metadata(self.fold_dirs[0] / "score_test")

    @cached_property
    def stock_model(self) -> str:
        """The name of the pretrained model if this system is one, untrained; or else empty."""
        if not self.name.endswith(_STOCK_SUFFIX):
            return ""
        history = read_step_history(self.fold_dirs[0] / "score_test")
        return history[-1]["options"].get("model_name", self.name) if history else self.name


def read_recognisers(system_dirs: Sequence[Path]) -> list[ScoredRecogniser]:
    """Read each system's results. Directories with the same system name are pooled as folds.

    A system's baseline is the `against` of its .row file, or else the previous system.
    """
    fold_dirs_by_system: dict[str, list[Path]] = {}
    row_options_by_system: dict[str, dict[str, str]] = {}
    for directory in dict.fromkeys(system_dirs):
        row_options = read_text_table(directory / ".row") if (directory / ".row").exists() else {}
        name = unescape_id(row_options.get("name", directory.absolute().name))
        row_options_by_system[name] = row_options
        fold_dirs_by_system.setdefault(name, []).append(directory)
    systems = {
        name: ScoredRecogniser(
            name,
            fold_dirs,
            row_options_by_system[name].get("table", ""),
            dev=RecognitionResult.read([directory / "score_dev" for directory in fold_dirs]),
            test=RecognitionResult.read([directory / "score_test" for directory in fold_dirs]),
        )
        for name, fold_dirs in fold_dirs_by_system.items()
    }
    previous_name = ""
    for name, system in systems.items():
        if previous_name and system.test.errors.keys() != systems[previous_name].test.errors.keys():
            raise PyaccentError(
                f"the recognisers {previous_name} and {name} were scored on different speakers. "
                "Make a separate report for each."
            )
        system.baseline = systems.get(row_options_by_system[name].get("against", previous_name))
        previous_name = name
    return list(systems.values())

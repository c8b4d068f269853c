"""The results of accent classifiers, read from their decisions and pooled over folds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pyaccent.accent.labels import read_accents
from pyaccent.data.ids import unescape_id
from pyaccent.errors import PyaccentError
from pyaccent.io.records import read_record
from pyaccent.io.tables import read_archive
from pyaccent.io.text import read_text_table
from pyaccent.metrics.classification import (
    Evaluation,
    LabelledDecision,
    compute_calibration_error,
    evaluate_decisions,
)
from pyaccent.report.caveats import list_caveat_names, read_corpus_metadata
from pyaccent.report.comparison import ErrorCount, sum_error_counts

ACCENT_RESULT_COLUMNS = (
    "system",
    "set",
    "accuracy",
    "balanced_accuracy",
    "accuracy_low",
    "accuracy_high",
    "balanced_low",
    "balanced_high",
    "raw_accuracy",
    "raw_balanced_accuracy",
    "chance",
    "utterances",
    "speakers",
    "note",
    "abstained",
    "calibration_error",
    "balanced_accuracy_with_unknown",
)


@dataclass(frozen=True)
class ClassifierResult:
    """One classifier's decisions on one set, pooled over any folds: a row of accent.tsv."""

    system: str
    set_name: str  # dev, test, train, or cv for the pooled test sets of several folds
    decisions: Sequence[LabelledDecision]
    raw_evaluation: Evaluation | None  # of the highest raw score, without the back end
    corpus_metadata: dict[str, Any]
    decision_dirs: Sequence[Path] = field(default=())  # one decide_* directory per fold

    @cached_property
    def evaluation(self) -> Evaluation:
        """The results of the most probable accent, before the threshold for `unknown`."""
        return evaluate_decisions(self.decisions, closed_set=True)

    @cached_property
    def evaluation_with_unknown(self) -> Evaluation:
        """The results after that threshold, with `unknown` as an error."""
        return evaluate_decisions(self.decisions)

    @cached_property
    def error_counts(self) -> list[ErrorCount]:
        """Each speaker's utterances and closed-set errors."""
        return sum_error_counts(
            ErrorCount(
                self.system,
                self.set_name,
                decision.speaker,
                decision.true_label,
                items=1,
                errors=decision.closed_set_label != decision.true_label,
            )
            for decision in self.decisions
        )

    def compute_column_values(self) -> dict[str, object]:
        """Return the value of each column of accent.tsv. An unavailable one is an empty string."""
        evaluation = self.evaluation
        percentages = [
            evaluation.accuracy,
            evaluation.balanced_accuracy,
            *evaluation.accuracy_interval,
            *evaluation.balanced_interval,
            self.raw_evaluation.accuracy if self.raw_evaluation else None,
            self.raw_evaluation.balanced_accuracy if self.raw_evaluation else None,
            evaluation.chance_accuracy,
        ]
        rejected_count = sum(
            decision.closed_set_label != decision.predicted_label for decision in self.decisions
        )
        error = compute_calibration_error(self.decisions)
        values = [
            self.system,
            self.set_name,
            *("" if value is None else round(float(value), 2) for value in percentages),
            evaluation.utterance_count,
            evaluation.speaker_count,
            " ".join(list_caveat_names(self.corpus_metadata)),
            round(100 * rejected_count / evaluation.utterance_count, 2),
            "" if error is None else round(error, 4),
            round(self.evaluation_with_unknown.balanced_accuracy, 2),
        ]
        return dict(zip(ACCENT_RESULT_COLUMNS, values, strict=True))


def read_classifier_results(system_dirs: Sequence[Path]) -> list[ClassifierResult]:
    """Return each system's dev and test results, from its decide_dev and decide_test.

    Directories with the same base name are folds of one system, and are pooled.
    """
    fold_dirs_by_system: dict[str, list[Path]] = {}
    for directory in dict.fromkeys(system_dirs):
        if not any(directory.glob("decide_*")):
            raise PyaccentError(f"{directory} has no decide_dev. Run steps/decide_accents.sh.")
        fold_dirs_by_system.setdefault(directory.absolute().name, []).append(directory)
    results = []
    for system, fold_dirs in fold_dirs_by_system.items():
        for set_name in ("dev", "test"):
            decision_dirs = [fold_dir / f"decide_{set_name}" for fold_dir in fold_dirs]
            if any(directory.is_dir() for directory in decision_dirs):
                is_cross_validation = set_name == "test" and len(fold_dirs) > 1
                pooled_name = "cv" if is_cross_validation else set_name
                results.append(_pool_folds(system, pooled_name, decision_dirs))
    return results


def _pool_folds(system: str, set_name: str, decision_dirs: list[Path]) -> ClassifierResult:
    def read_all_decisions(file_name: str) -> list[LabelledDecision]:
        return [
            decision
            for directory in decision_dirs
            for decision in _read_decisions(directory, file_name)
        ]

    decisions = read_all_decisions("hyp")
    if not decisions:
        raise PyaccentError(
            f"{decision_dirs[0]} has no true accents to score against. Add utt2lang to its data "
            "directory."
        )
    corpus_metadata = read_corpus_metadata(decision_dirs[0])
    raw_evaluation = None
    if all((directory / "hyp_raw").exists() for directory in decision_dirs):
        raw_evaluation = evaluate_decisions(read_all_decisions("hyp_raw"))
    return ClassifierResult(
        system, set_name, decisions, raw_evaluation, corpus_metadata, decision_dirs
    )


def _read_decisions(directory: Path, file_name: str) -> Iterator[LabelledDecision]:
    """Yield a decision for each utterance of `ref`, with the prediction in `file_name`."""
    predictions = read_text_table(directory / file_name)
    speakers = read_text_table(directory / "utt2spk")
    genders = (
        read_text_table(directory / "spk2gender") if (directory / "spk2gender").exists() else {}
    )
    posteriors: dict[str, dict[str, float]] = {}
    if (directory / "posteriors.ark").exists():
        accents = read_accents(directory)
        for utterance_id, vector in read_archive(directory / "posteriors.ark", read_record):
            posteriors[utterance_id] = dict(zip(accents, vector.tolist(), strict=True))
    for utterance_id, true_label in read_text_table(directory / "ref").items():
        speaker = speakers.get(utterance_id, "")
        decision = LabelledDecision.from_posteriors(
            utterance_id,
            speaker,
            unescape_id(true_label),
            unescape_id(predictions.get(utterance_id, "")),
            posteriors.get(utterance_id, {}),
        )
        yield replace(decision, gender=genders.get(speaker, ""))

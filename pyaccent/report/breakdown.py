"""Report sections on a classifier's calibration, and its accuracy by gender and clip length."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from pyaccent.accent.result_files import CLIPS_FILE
from pyaccent.io.text import read_json, write_tsv
from pyaccent.metrics.classification import (
    LabelledDecision,
    compute_calibration_error,
    compute_reliability_curve,
    evaluate_decisions,
)
from pyaccent.report.classifier_results import ClassifierResult
from pyaccent.report.page import ReportSection
from pyaccent.report.plots import plot_reliability
from pyaccent.report.tables import ReportTable, format_with_interval

_GENDERS = {"f": "women", "m": "men"}
_HEADER = "speech", "utterances", "accents", "accuracy", "balanced accuracy", "calibration error"


def write_breakdown(exported: ClassifierResult, out_dir: Path) -> Iterator[ReportSection]:
    """Write accent_breakdown.tsv and calibration.png of a test result; yield their sections."""
    whole_utterances = {"whole utterances": exported.decisions}
    by_gender = {
        name: [decision for decision in exported.decisions if decision.gender == gender]
        for gender, name in _GENDERS.items()
    }
    by_clip_length = _read_clip_decisions(exported)
    subsets = {**whole_utterances, **by_gender, **by_clip_length}
    rows = [_build_row(name, decisions) for name, decisions in subsets.items() if decisions]
    columns = [column.replace(" ", "_") for column in _HEADER]
    write_tsv(out_dir / "accent_breakdown.tsv", columns, rows)
    note = "Each row's balanced accuracy is over the accents that occur in that subset."
    title = f"{exported.system} by gender and clip length ({exported.set_name})"
    yield ReportSection(title, [ReportTable(_HEADER, rows), note])

    curves = {}
    for name, decisions in {**whole_utterances, **by_clip_length}.items():
        curve = compute_reliability_curve(decisions)
        if len(curve):
            curves[name] = curve
    if curves:
        note = (
            "Reliability diagram: the dotted line is perfect calibration. Each dot is a bin of "
            "posteriors, and its area shows the bin's fraction of the predictions. The expected "
            "calibration error is the dots' weighted mean vertical distance from the line."
        )
        plot_path = plot_reliability(curves, out_dir / "calibration.png")
        yield ReportSection(
            f"Calibration of {exported.system} ({exported.set_name})", [plot_path, note]
        )


def _read_clip_decisions(result: ClassifierResult) -> dict[str, list[LabelledDecision]]:
    """Return the decisions of steps/test_clips.sh for each clip length, pooled over folds."""
    decisions_by_seconds = defaultdict(list)
    for decision_dir in result.decision_dirs:
        path = decision_dir.parent / "clips" / CLIPS_FILE
        for clip in read_json(path) if path.exists() else []:
            fields = "utterance", "speaker", "truth", "answer", "probabilities"
            decisions_by_seconds[clip["seconds"]].append(
                LabelledDecision.from_posteriors(*map(clip.get, fields))
            )
    return {
        f"{seconds} s clips": decisions_by_seconds[seconds]
        for seconds in sorted(decisions_by_seconds)
    }


def _build_row(subset_name: str, decisions: Sequence[LabelledDecision]) -> list[object]:
    """Return the cells of `_HEADER` for one subset of the test set."""
    evaluation = evaluate_decisions(decisions, closed_set=True)
    error = compute_calibration_error(decisions)
    return [
        subset_name,
        evaluation.utterance_count,
        len(evaluation.confusion_matrix),
        format_with_interval(evaluation.accuracy, evaluation.accuracy_interval),
        format_with_interval(evaluation.balanced_accuracy, evaluation.balanced_interval),
        "" if error is None else f"{error:.3f}",
    ]

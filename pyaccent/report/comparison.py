"""Per-speaker error counts, which each report stores, and paired comparisons of them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.io.text import read_tsv, write_tsv
from pyaccent.metrics.classification import compute_class_balanced_weights
from pyaccent.metrics.paired import compute_paired_interval, compute_paired_p_value
from pyaccent.report.tables import ReportTable

ACCENT_ERRORS_FILE = "accent_errors.tsv"
WORD_ERRORS_FILE = "word_errors.tsv"
SETTINGS_FILE = "settings.json"

_HEADER = "system", "set", "measure", "speakers", "A", "B", "B-A", "95% interval", "p_value"


class ErrorCount(NamedTuple):
    """One system's errors on one speaker. The field names are the columns of the TSV files."""

    system: str
    set: str
    speaker: str
    label: str  # the true accent, or the region
    items: int  # number of utterances, or of reference words
    errors: int


_CountsBySpeaker = dict[tuple[str, str], ErrorCount]  # keyed by (speaker, label)


class _LinearMetric(NamedTuple):
    """A percentage that equals `offset + error_weights @ errors`, for a vector of error counts."""

    name: str
    offset: float
    error_weights: Floats


class PairedChange(NamedTuple):
    """A measure under a baseline and under another system on the same speakers, in per cent."""

    measure: str  # wer, accuracy or balanced_accuracy
    speaker_count: int
    before: float
    after: float
    interval: tuple[float, float]  # 95%, of `difference`
    p_value: float  # two-sided

    @property
    def difference(self) -> float:
        return self.after - self.before


def sum_error_counts(counts: Iterable[ErrorCount]) -> list[ErrorCount]:
    """Return the sums of the `counts` that have the same system, set, speaker and label."""
    item_totals = Counter[tuple[str, str, str, str]]()
    error_totals = Counter[tuple[str, str, str, str]]()
    for count in counts:
        key = count.system, count.set, count.speaker, count.label
        item_totals[key] += count.items
        error_totals[key] += count.errors
    return [ErrorCount(*key, item_totals[key], error_totals[key]) for key in item_totals]


def write_error_counts(path: Path, counts: Iterable[ErrorCount]) -> None:
    write_tsv(path, ErrorCount._fields, sum_error_counts(counts))


def compare_word_error_rates(baseline: list[ErrorCount], other: list[ErrorCount]) -> PairedChange:
    """Return the change in WER between two systems' counts for the same speakers and labels."""
    baseline, other = _sort_by_speaker(baseline), _sort_by_speaker(other)
    (metric,) = _build_metrics(WORD_ERRORS_FILE, baseline)
    return _compare_metric(metric, baseline, other)


def compare_balanced_accuracies(
    baseline: list[ErrorCount], other: list[ErrorCount]
) -> PairedChange | None:
    """Return the change in balanced accuracy, or None if the speakers or utterances differ."""
    baseline, other = _sort_by_speaker(baseline), _sort_by_speaker(other)
    tested_a, tested_b = (
        [(count.speaker, count.label, count.items) for count in counts]
        for counts in (baseline, other)
    )
    if tested_a != tested_b:
        return None
    _, metric = _build_metrics(ACCENT_ERRORS_FILE, baseline)
    return _compare_metric(metric, baseline, other)


def _sort_by_speaker(counts: list[ErrorCount]) -> list[ErrorCount]:
    return sorted(counts, key=lambda count: (count.speaker, count.label))


def compare_results(results_dir_a: Path, results_dir_b: Path) -> tuple[ReportTable, list[str]]:
    """Return a table of each metric's change from A to B, and the systems that cannot be paired.

    A speaker is paired if both directories have the same number of utterances, or of words, for
    that speaker. A system with no paired speaker is listed as "SYSTEM on SET".
    """
    rows = []
    unpaired_systems = []
    for file_name in (ACCENT_ERRORS_FILE, WORD_ERRORS_FILE):
        systems_a = _read_error_counts(results_dir_a / file_name)
        systems_b = _read_error_counts(results_dir_b / file_name)
        for system, set_name in systems_a | systems_b:
            counts_a = systems_a.get((system, set_name), {})
            counts_b = systems_b.get((system, set_name), {})
            paired_keys = [
                key
                for key, count in counts_a.items()
                if key in counts_b and counts_b[key].items == count.items
            ]
            if not paired_keys:
                unpaired_systems.append(f"{system} on {set_name}")
                continue
            paired_a = [counts_a[key] for key in paired_keys]
            paired_b = [counts_b[key] for key in paired_keys]
            for metric in _build_metrics(file_name, paired_a):
                change = _compare_metric(metric, paired_a, paired_b)
                rows.append([system, set_name, *_format_change(change)])
    return ReportTable(_HEADER, rows), unpaired_systems


def _build_metrics(file_name: str, counts: list[ErrorCount]) -> list[_LinearMetric]:
    """Return the metrics of the error file `file_name`, with a weight for each of `counts`."""
    item_counts = np.array([count.items for count in counts])
    uniform_weights = np.full(len(counts), 100 / max(item_counts.sum(), 1))
    if file_name == WORD_ERRORS_FILE:
        return [_LinearMetric("wer", 0, uniform_weights)]
    label_ids = np.unique([count.label for count in counts], return_inverse=True)[1]
    return [
        _LinearMetric("accuracy", 100, -uniform_weights),
        _LinearMetric(
            "balanced_accuracy", 100, -100 * compute_class_balanced_weights(label_ids) / item_counts
        ),
    ]


def _compare_metric(
    metric: _LinearMetric, counts_a: list[ErrorCount], counts_b: list[ErrorCount]
) -> PairedChange:
    """Return the change in `metric` between two lists of counts in the same order."""
    weights = metric.error_weights
    speaker_ids = np.unique([count.speaker for count in counts_a], return_inverse=True)[1]
    item_counts = np.array([count.items for count in counts_a])
    contributions_a, contributions_b = (  # of each speaker to the metric
        np.bincount(speaker_ids, weights * np.array([count.errors for count in counts]))
        for counts in (counts_a, counts_b)
    )
    speaker_weights = np.bincount(speaker_ids, np.abs(weights) * item_counts) / 100
    mean_error_weight = float(np.square(weights) @ item_counts) / 100
    differences = np.subtract(contributions_b, contributions_a, dtype=float)
    return PairedChange(
        metric.name,
        len(differences),
        before=metric.offset + float(contributions_a.sum()),
        after=metric.offset + float(contributions_b.sum()),
        interval=compute_paired_interval(differences, speaker_weights, mean_error_weight),
        p_value=compute_paired_p_value(contributions_a, contributions_b),
    )


def _format_change(change: PairedChange) -> list[object]:
    """Return the cells of `_HEADER` from `measure` on."""
    low, high = change.interval
    return [
        change.measure,
        change.speaker_count,
        f"{change.before:z.2f}",
        f"{change.after:z.2f}",
        f"{change.difference:+z.2f}",
        f"{low:+z.2f} to {high:+z.2f}",
        f"{change.p_value:.4f}",
    ]


def _read_error_counts(path: Path) -> dict[tuple[str, str], _CountsBySpeaker]:
    """Return the counts of each (system, set), or none if `path` does not exist."""
    counts: dict[tuple[str, str], _CountsBySpeaker] = defaultdict(dict)
    for row in read_tsv(path) if path.exists() else []:
        system, set_name, speaker, label = (row[column] for column in ErrorCount._fields[:4])
        counts[system, set_name][speaker, label] = ErrorCount(
            system, set_name, speaker, label, int(row["items"]), int(row["errors"])
        )
    return counts

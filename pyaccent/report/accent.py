"""The report on accent classification, with the accent paper's tables and figures."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pyaccent.accent.result_files import MMI_PROGRESS_FILE
from pyaccent.io.text import write_tsv
from pyaccent.report.breakdown import write_breakdown
from pyaccent.report.classifier_results import (
    ACCENT_RESULT_COLUMNS,
    ClassifierResult,
    read_classifier_results,
)
from pyaccent.report.comparison import ACCENT_ERRORS_FILE, write_error_counts
from pyaccent.report.figures import SWEEP_SYSTEM_NAME, read_mmi_progress_plots, write_sweep_figures
from pyaccent.report.page import ReportSection
from pyaccent.report.plots import plot_confusion_matrix, plot_curves
from pyaccent.report.tables import ReportTable, build_confusion_table, format_with_interval

_TOKENISATION_SYSTEM_NAME = re.compile(r"gt_.*(ad|ai|units)")
_SYSTEMS_BEYOND_PAPER = ("supervector", "phonotactic", "encoder", "fusion")
_ACCURACY_HEADER = ("system", "set", "accuracy", "balanced accuracy")

# The paper's detection rates on the 23 accents of the FAE corpus, in per cent.
_PAPER_DEV_RATES = {
    # Table 1
    "gt_128_2gram_ad": "9.76",
    "gt_128_3gram_ad": "12.37",
    "gt_128_4gram_ad": "12.51",
    "gt_128_5gram_ad": "12.37",
    "gt_256_2gram_ad": "13.75",
    "gt_256_3gram_ad": "16.23",
    "gt_256_mmi_2gram_ad": "12.65",
    "gt_256_mmi_3gram_ad": "15.13",
    "gt_512_2gram_ad": "13.60",
    "gt_512_3gram_ad": "13.40",
    "gt_1024_2gram_ad": "13.20",
    "gt_1024_3gram_ad": "12.92",
    "gt_1024_2gram_ai": "11.14",
    "gt_1024_3gram_ai": "10.17",
    # Table 2
    "ml": "22.4",
    "ml_hlda": "25.3",
    "mmi_hlda": "28.2",
    "gt_mmi_hlda": "28.8",
}
_PAPER_TEST_RATES = {"ml_hlda": "23.1", "mmi_hlda": "32.0", "gt_mmi_hlda": "32.7"}


def write_accent_results(system_dirs: Sequence[Path], out_dir: Path) -> list[ClassifierResult]:
    """Write accent.tsv and accent_errors.tsv, and return the results in `system_dirs`."""
    results = read_classifier_results(system_dirs)
    rows = [list(result.compute_column_values().values()) for result in results]
    write_tsv(out_dir / "accent.tsv", ACCENT_RESULT_COLUMNS, rows)
    error_counts = (count for result in results for count in result.error_counts)
    write_error_counts(out_dir / ACCENT_ERRORS_FILE, error_counts)
    return results


def write_accent_chapter(
    results: Sequence[ClassifierResult], out_dir: Path
) -> tuple[ReportSection, list[ReportSection]]:
    """Return the first paper's section with its tables in order, and the sections of details.

    The details start with the paper's figures. Their plots and TSV files go into `out_dir`.
    """
    dev_results = [result for result in results if result.set_name == "dev"]
    test_results = [result for result in results if result.set_name != "dev"]
    details = [
        *write_sweep_figures(dev_results, out_dir),
        *_write_mmi_progress(dev_results, out_dir),
    ]
    if test_results:
        details += write_breakdown(test_results[-1], out_dir)
        details.append(_write_confusion_matrices(test_results, out_dir))
    title = "Accent classification, after Choueiter, Zweig and Nguyen (2008)"
    introduction = _describe_evaluation((test_results or dev_results)[0])
    return ReportSection(title, [introduction], [*_build_accuracy_sections(results)]), details


def _describe_evaluation(result: ClassifierResult) -> str:
    """Return a paragraph on the evaluation set of `result`, and on the measures."""
    evaluation = result.evaluation
    fold_count = len(result.decision_dirs)
    scope = f"The {fold_count} folds have" if fold_count > 1 else f"The {result.set_name} set has"
    sample_rate = result.corpus_metadata.get("rate")
    return (
        f"{scope} {evaluation.utterance_count} utterances of {evaluation.speaker_count} speakers"
        f"{f', at {sample_rate} Hz' if sample_rate else ''}. There are "
        f"{len(evaluation.confusion_matrix)} accents, so chance is "
        f"{evaluation.chance_accuracy:.1f}%. Values are percentages, with 95% confidence intervals "
        "over speakers. Accuracy counts utterances; balanced accuracy gives equal weight to "
        "accents, and to each accent's speakers. The back end is tuned on dev, so dev results are "
        "not held out."
    )


def _build_accuracy_sections(results: Sequence[ClassifierResult]) -> Iterator[ReportSection]:
    """Yield the paper's Tables 1 and 2, and the table of later methods. Sweeps are left out."""
    tokenisation_results = []
    main_results = []
    results_beyond_paper = []
    for result in results:
        if _TOKENISATION_SYSTEM_NAME.fullmatch(result.system):
            tokenisation_results.append(result)
        elif result.system in _SYSTEMS_BEYOND_PAPER:
            results_beyond_paper.append(result)
        elif not SWEEP_SYSTEM_NAME.fullmatch(result.system):
            main_results.append(result)

    if tokenisation_results:
        table = _build_paper_table(tokenisation_results)
        yield ReportSection("Table 1. Gaussian tokenisation alone", [table])
    note = (
        "'raw balanced' is the balanced accuracy of the paper's decision rule: the highest score, "
        "without score normalisation or priors. 'paper on FAE' is the paper's detection rate on "
        "the 23 accents of the FAE corpus."
    )
    if main_results:
        table = _build_paper_table(main_results)
        yield ReportSection("Table 2. Adding HLDA, MMI and Gaussian tokenisation", [table, note])
    if results_beyond_paper:
        note = (
            "'unknown' is the percentage of utterances rejected as unknown. They count as errors "
            "only in 'balanced with unknown'. "
            "'calibration error' is the expected calibration error, from 0 to 1. Fusion keeps only "
            "the systems that improve the dev result."
        )
        table = _build_calibration_table(results_beyond_paper)
        yield ReportSection("Classifiers beyond the paper", [table, note])


def _format_accuracy_cells(result: ClassifierResult) -> list[str]:
    """Return the cells of `_ACCURACY_HEADER`."""
    evaluation = result.evaluation
    return [
        result.system,
        result.set_name,
        format_with_interval(evaluation.accuracy, evaluation.accuracy_interval),
        format_with_interval(evaluation.balanced_accuracy, evaluation.balanced_interval),
    ]


def _build_paper_table(results: Sequence[ClassifierResult]) -> ReportTable:
    """Return the accuracies of `results` beside the paper's rates for the same systems."""
    rows = []
    for result in results:
        raw_cell = f"{result.raw_evaluation.balanced_accuracy:.1f}" if result.raw_evaluation else ""
        paper_rates = _PAPER_DEV_RATES if result.set_name == "dev" else _PAPER_TEST_RATES
        rows.append([*_format_accuracy_cells(result), raw_cell, paper_rates.get(result.system, "")])
    return ReportTable([*_ACCURACY_HEADER, "raw balanced", "paper on FAE"], rows)


def _build_calibration_table(results: Sequence[ClassifierResult]) -> ReportTable:
    """Return the accuracies of `results` with their rejection rates and calibration errors."""
    rows = []
    for result in results:
        values = result.compute_column_values()
        columns = "abstained", "balanced_accuracy_with_unknown", "calibration_error"
        rows.append([*_format_accuracy_cells(result), *(values[name] for name in columns)])
    header = [*_ACCURACY_HEADER, "unknown", "balanced with unknown", "calibration error"]
    return ReportTable(header, rows)


def _write_mmi_progress(
    dev_results: Sequence[ClassifierResult], out_dir: Path
) -> Iterator[ReportSection]:
    """Write mmi.png, the training curves of mmi_hlda if it has any, and yield its section."""
    for result in dev_results:
        if (
            result.system == "mmi_hlda"
            and (result.decision_dirs[0].parent / MMI_PROGRESS_FILE).exists()
        ):
            line_plots = read_mmi_progress_plots({result.system: result})
            plot_path = plot_curves(line_plots, out_dir / "mmi.png")
            note = "These accuracies use the highest raw score, without the back end."
            yield ReportSection("MMI training", [plot_path, note])


def _write_confusion_matrices(
    test_results: Sequence[ClassifierResult], out_dir: Path
) -> ReportSection:
    """Write confusions/SYSTEM.tsv for each result. Plot the last one, and return its section."""
    (out_dir / "confusions").mkdir(exist_ok=True)
    for result in test_results:
        table = build_confusion_table(result.evaluation_with_unknown)
        write_tsv(out_dir / "confusions" / f"{result.system}.tsv", table.header, table.rows)
    last_result = test_results[-1]
    evaluation = last_result.evaluation_with_unknown
    plot_path = plot_confusion_matrix(evaluation, out_dir / "confusions.png")
    title = f"Confusion matrix of {last_result.system} ({last_result.set_name})"
    return ReportSection(title, [plot_path, build_confusion_table(evaluation)])

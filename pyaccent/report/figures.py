"""The accent paper's Figures 1 to 6, from the systems that local/tuning/run_sweeps.sh names."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from pyaccent.accent.result_files import MMI_PROGRESS_FILE
from pyaccent.io.text import read_tsv
from pyaccent.report.classifier_results import ClassifierResult
from pyaccent.report.page import ReportSection
from pyaccent.report.plots import LinePlot, plot_curves

_Curves = dict[str, dict[int, float]]

# For example mmi_hlda_256_e2: the method, the number of Gaussians, and MMI's smoothing constant E.
SWEEP_SYSTEM_NAME = re.compile(r"(?P<method>ml|ml_hlda|mmi_hlda)_(?P<order>[0-9]+)(?:_e(?P<e>.+))?")
_TRAIN_ACCURACY_LABEL = "balanced accuracy on train (%)"
_DEV_ACCURACY_LABEL = "balanced accuracy on dev (%)"


def write_sweep_figures(
    dev_results: Sequence[ClassifierResult], out_dir: Path
) -> Iterator[ReportSection]:
    """Write figureN.png for each figure that `dev_results` has systems for; yield its section."""
    accuracy_curves: _Curves = defaultdict(dict)
    mmi_results: dict[tuple[int, str], ClassifierResult] = {}  # keyed by (GMM order, E)
    for result in dev_results:
        match = SWEEP_SYSTEM_NAME.fullmatch(result.system)
        if not match:
            continue
        order = int(match["order"])
        curve_name = match["method"].upper().replace("_", "+")
        if match["e"]:
            curve_name += f", E = {match['e']}"
            mmi_results[order, match["e"]] = result
        accuracy_curves[curve_name][order] = result.evaluation.balanced_accuracy

    def write_figure(number: int, title: str, line_plots: list[LinePlot]) -> ReportSection:
        plot_path = plot_curves(line_plots, out_dir / f"figure{number}.png")
        return ReportSection(f"Figure {number}. {title}", [plot_path])

    baseline_curves = {name: curve for name, curve in accuracy_curves.items() if "MMI" not in name}
    if baseline_curves:
        title = "The ML baseline by GMM order, with and without HLDA"
        yield write_figure(1, title, [_build_order_plot(baseline_curves)])
    if not mmi_results:
        return

    # One sweep varies the order at a fixed E, and the other varies E at a fixed order, so each
    # fixed value is the most frequent one.
    orders, e_values = zip(*mmi_results, strict=True)
    fixed_order = max(orders, key=orders.count)
    fixed_e = max(e_values, key=e_values.count)
    order_sweep = {
        f"order {order}": result for (order, e), result in mmi_results.items() if e == fixed_e
    }
    e_sweep = {
        f"E = {e}": result for (order, e), result in mmi_results.items() if order == fixed_order
    }
    sweeps = [
        (2, f"GMM order, at E = {fixed_e}", order_sweep),
        (4, f"E, at GMM order {fixed_order}", e_sweep),
    ]
    for number, parameter, results in sweeps:
        *train_plots, dev_plot = read_mmi_progress_plots(results)
        yield write_figure(number, f"MMI on the training set, by {parameter}", train_plots)
        yield write_figure(number + 1, f"MMI on dev, by {parameter}", [dev_plot])
    title = "The ML baseline, HLDA and MMI by GMM order"
    yield write_figure(6, title, [_build_order_plot(accuracy_curves)])


def _build_order_plot(curves: _Curves) -> LinePlot:
    return LinePlot("GMM order", _DEV_ACCURACY_LABEL, curves, has_log_x_axis=True)


def read_mmi_progress_plots(results: dict[str, ClassifierResult]) -> list[LinePlot]:
    """Return plots of training accuracy, the objective and dev accuracy by MMI iteration.

    Each plot has a curve for each key of `results`, averaged over that system's folds.
    """
    y_labels = {
        "train_balanced": _TRAIN_ACCURACY_LABEL,
        "objective": "MMI objective (mean log posterior)",
        "dev_balanced": _DEV_ACCURACY_LABEL,
    }
    curves_by_column: dict[str, _Curves] = {column: {} for column in y_labels}
    for name, result in results.items():
        fold_tables = [
            read_tsv(directory.parent / MMI_PROGRESS_FILE) for directory in result.decision_dirs
        ]
        for column, curves in curves_by_column.items():
            curves[name] = {
                iteration: float(np.mean([float(row[column]) for row in fold_rows]))
                for iteration, fold_rows in enumerate(zip(*fold_tables, strict=False))
            }
    return [
        LinePlot("MMI iteration", y_labels[column], curves)
        for column, curves in curves_by_column.items()
    ]

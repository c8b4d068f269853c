"""Plots of curves, confidence intervals, calibration, confusion matrices and features.

Each function saves its figure to `path`, as PNG, SVG or PDF by the suffix, and returns `path`.
"""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from pyaccent.arrays import Array
from pyaccent.errors import UsageError
from pyaccent.io.atomic import open_atomic_file
from pyaccent.metrics.classification import Evaluation
from pyaccent.metrics.wer_breakdown import GroupWer

_without_mathtext = matplotlib.rc_context({"text.parse_math": False})  # labels may contain $
_MAX_X_TICKS = 16
_MAX_LABEL_CHARACTERS = 80
_INCHES_PER_CHARACTER = 0.08  # of a tick label
_MAX_ANNOTATED_CLASSES = 40  # a larger confusion matrix is drawn without its counts
_MAX_PLOTTED_FRAMES = 4000


@dataclass(frozen=True)
class LinePlot:
    x_label: str
    y_label: str
    curves: Mapping[str, Mapping[int, float]]  # for each legend entry, y as a function of x
    has_log_x_axis: bool = False


def plot_curves(line_plots: Sequence[LinePlot], path: Path) -> Path:
    """Plot `line_plots` as the subplots of one row."""
    figure = Figure((4.8 * len(line_plots), 3.6), layout="constrained")
    for position, line_plot in enumerate(line_plots, 1):
        axes = figure.add_subplot(
            1, len(line_plots), position, xlabel=line_plot.x_label, ylabel=line_plot.y_label
        )
        for name, points in line_plot.curves.items():
            x_values = sorted(points)
            axes.plot(x_values, [points[x] for x in x_values], "o-", markersize=4, label=name)
        if line_plot.has_log_x_axis:
            axes.set_xscale("log", base=2)
        ticks = sorted({x for points in line_plot.curves.values() for x in points})
        ticks = ticks[:: 1 + len(ticks) // _MAX_X_TICKS]
        axes.set_xticks(ticks, list(map(str, ticks)))
        axes.grid(alpha=0.3)
        axes.legend(fontsize="small")
    return _save_figure(figure, path)


@_without_mathtext
def plot_intervals(evaluations: Mapping[str, Evaluation], path: Path) -> Path:
    """Plot the balanced accuracy and 95% interval of each system, and the chance level."""
    figure = Figure((7, 1.2 + 0.3 * len(evaluations)), layout="constrained")
    axes = figure.add_subplot(xlabel="balanced accuracy (%), with 95% intervals", xlim=(0, 101))
    for row, evaluation in enumerate(evaluations.values()):
        axes.plot(evaluation.balanced_interval, [row, row], color="C0")
        axes.plot(evaluation.balanced_accuracy, row, "o", color="C0")
    first_evaluation = next(iter(evaluations.values()))
    axes.axvline(first_evaluation.chance_accuracy, color="grey", linestyle=":", label="chance")
    axes.set_yticks(range(len(evaluations)), evaluations)
    axes.invert_yaxis()
    axes.grid(axis="x", alpha=0.3)
    figure.legend(loc="outside upper right", fontsize="small", frameon=False)
    return _save_figure(figure, path)


@_without_mathtext
def plot_word_error_rates(rows: Sequence[tuple[str, str, GroupWer]], path: Path) -> Path:
    """Plot the WER, interval and any baseline of each (name, speaker count, group) in `rows`."""
    labels = [f"{_truncate_label(name)} ({speaker_count})" for name, speaker_count, _ in rows]
    figure = Figure((6.5 + _measure_labels(labels), 1.4 + 0.32 * len(rows)), layout="constrained")
    axes = figure.add_subplot(xlabel="WER (%), with 95% intervals", ylabel="accent (speakers)")
    markers = {}
    for index, (_, _, group) in enumerate(rows):
        if group.wer is not None and group.interval:
            axes.plot(group.interval, [index, index], color="C0")
            (markers["system"],) = axes.plot(group.wer, index, "o", color="C0")
        if group.baseline:
            (markers["baseline"],) = axes.plot(group.baseline.wer, index, "x", color="C1")
    axes.set_yticks(range(len(rows)), labels)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.set_xlim(left=0)
    axes.grid(axis="x", alpha=0.3)
    if len(markers) > 1:
        figure.legend(markers.values(), markers, loc="outside upper right", ncols=2)
    return _save_figure(figure, path)


@_without_mathtext
def plot_rate_bars(groups: Sequence[str], rates: Mapping[str, Sequence[float]], path: Path) -> Path:
    """Plot WERs as bars. For each legend entry, `rates` has a WER for each of `groups`."""
    labels = [_truncate_label(group) for group in groups]
    height_inches = 1.2 + len(groups) * (0.12 + 0.14 * len(rates))
    figure = Figure((7.5 + _measure_labels(labels), height_inches), layout="constrained")
    axes = figure.add_subplot(xlabel="test WER (%)", axisbelow=True)
    bar_height = 1 / (len(rates) + 0.8)
    for index, (name, values) in enumerate(rates.items()):
        positions = np.arange(len(groups)) + (index - (len(rates) - 1) / 2) * bar_height
        bars = axes.barh(positions, values, bar_height, label=name)
        axes.bar_label(bars, fmt="%.1f", padding=2, fontsize="x-small")
    axes.set_yticks(range(len(groups)), labels)
    axes.set_ylim(len(groups) - 0.5, -0.5)
    axes.margins(x=0.08)
    axes.set_xlim(left=0)
    axes.grid(axis="x", alpha=0.3)
    if len(rates) > 1:
        figure.legend(loc="outside right upper", fontsize="small", frameon=False)
    return _save_figure(figure, path)


@_without_mathtext
def plot_reliability(curves: Mapping[str, Array], path: Path) -> Path:
    """Plot a reliability diagram. Each curve has shape (bins, 3): weight, posterior, accuracy."""
    figure = Figure((5.2, 4.6), layout="constrained")
    axes = figure.add_subplot(xlabel="mean posterior of the top class", ylabel="accuracy")
    axes.plot([0, 1], [0, 1], color="grey", linestyle=":")
    for name, curve in curves.items():
        bin_weights, mean_posteriors, bin_accuracies = curve.T
        marker_areas = 8 + 300 * bin_weights / bin_weights.sum()
        axes.scatter(mean_posteriors, bin_accuracies, marker_areas, alpha=0.7, label=name)
        axes.plot(mean_posteriors, bin_accuracies, linewidth=0.7)
    axes.grid(alpha=0.3)
    axes.legend(fontsize="small")
    return _save_figure(figure, path)


@_without_mathtext
def plot_confusion_matrix(evaluation: Evaluation, path: Path) -> Path:
    """Plot the confusion matrix, coloured by each cell's fraction of its row."""
    counts = evaluation.confusion_matrix
    fractions = counts / counts.sum(axis=1, keepdims=True)
    labels = [_truncate_label(label) for label in evaluation.labels]
    side_inches = min(2 + 0.35 * len(counts), 15) + _measure_labels(labels)
    figure = Figure((side_inches + 1, side_inches), layout="constrained")
    axes = figure.add_subplot(xlabel="predicted", ylabel="true")
    image = axes.imshow(fractions, cmap="Blues", vmin=0, vmax=1)
    figure.colorbar(image, label="fraction of the true class", shrink=0.8)
    axes.set_xticks(range(len(labels)), labels, rotation=45, ha="right")
    axes.set_yticks(range(len(counts)), labels[: len(counts)])
    if len(counts) <= _MAX_ANNOTATED_CLASSES:
        for row, column in np.argwhere(counts):
            colour = "white" if fractions[row, column] > 0.5 else "black"
            count = counts[row, column]
            axes.text(column, row, count, ha="center", va="center", size=8, color=colour)
    return _save_figure(figure, path)


def _measure_labels(labels: Sequence[str]) -> float:
    """Return the approximate width, in inches, of the longest of `labels`."""
    return _INCHES_PER_CHARACTER * max(map(len, labels), default=0)


def _truncate_label(label: str) -> str:
    if len(label) <= _MAX_LABEL_CHARACTERS:
        return label
    return label[: _MAX_LABEL_CHARACTERS - 2] + "..."


@_without_mathtext
def plot_matrix(title: str, values: Array, path: Path) -> Path:
    """Plot `values` of shape (frames, dim) as a heat map over time, or a vector as a line."""
    figure = Figure((10, 4), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel="frame" if values.ndim == 2 else "element")
    if values.ndim == 2:
        subsampled = values[:: 1 + len(values) // _MAX_PLOTTED_FRAMES]
        extent = 0, len(values), -0.5, values.shape[1] - 0.5
        image = axes.imshow(
            subsampled.T, aspect="auto", origin="lower", extent=extent, interpolation="nearest"
        )
        figure.colorbar(image)
        axes.set_ylabel("dimension")
    else:
        axes.plot(values, ".-", linewidth=0.5)
    return _save_figure(figure, path)


def _save_figure(figure: Figure, path: Path) -> Path:
    image_format = path.suffix.lower()[1:]
    if image_format not in ("png", "svg", "pdf"):
        raise UsageError(f"{path}: unknown image format. Use the suffix .png, .svg or .pdf.")
    with open_atomic_file(path) as stream, warnings.catch_warnings():
        # A label may have characters that the font lacks. The tables still show them.
        warnings.filterwarnings("ignore", "Glyph")
        figure.savefig(stream, format=image_format, dpi=110)
    return path

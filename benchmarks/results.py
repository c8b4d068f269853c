"""Stores the speed benchmark's measurements, and formats them as Markdown tables."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from benchmarks.inputs import prepare_features
from benchmarks.rows import (
    ALL_ROWS,
    DEFAULT_TARGET_SPEEDUP,
    HELP_ROW,
    PYACCENT_ONLY_ROWS,
    RECIPE_ROW,
    ROWS_BY_NAME,
    TOLERANCE_SECONDS,
    BenchmarkRow,
)
from pyaccent.errors import PyaccentError
from pyaccent.io.text import read_json, write_json
from pyaccent.report.tables import ReportTable

_MAX_TIME_GROWTH = 11  # tenfold input over usual input
_MAX_MEMORY_GROWTH = 1.5
_MAX_STARTUP_SECONDS = 0.3
_STEP_ROW_PREFIX = "step "
# Column name: input size and core count.
_SCALING_COLUMNS = {"two cores": ("usual", 2), "tiny": ("tiny", 1), "tenfold": ("tenfold", 1)}


class BenchmarkRun(NamedTuple):
    row_name: str
    side: str  # kaldi or pyaccent
    size: str = "usual"
    core_count: int = 1


class BenchmarkResult(NamedTuple):
    seconds: float
    peak_gibibytes: float
    note: str = ""


class BenchmarkResultStore(dict[BenchmarkRun, BenchmarkResult]):
    """Results that persist in the JSON file `path`, valid only for the inputs `sources_key`."""

    def __init__(self, path: Path, sources_key: str) -> None:
        self._path = path
        self._sources_key = sources_key
        self._load_results()

    def _load_results(self) -> None:
        if not self._path.exists():
            return
        stored = read_json(self._path)
        if stored["sources"] != self._sources_key:
            raise PyaccentError(
                f"{self._path} has results for other inputs: {stored['sources']}. "
                "Give another --work-dir."
            )
        for run_fields, result_fields in stored["times"]:
            self[BenchmarkRun(*run_fields)] = BenchmarkResult(*result_fields)

    def add_results(self, results: dict[BenchmarkRun, BenchmarkResult]) -> None:
        """Save `results`, keeping any that a benchmark on another core has saved meanwhile."""
        self._load_results()
        self.update(results)
        write_json(self._path, {"sources": self._sources_key, "times": list(self.items())})

    def add_step_results(self, recipe_run: BenchmarkRun, meter_path: Path) -> None:
        """Save each command's total time and maximum memory, from a $PYACCENT_METER file."""
        totals: dict[BenchmarkRun, BenchmarkResult] = {}
        for line in meter_path.read_text().splitlines():
            command, seconds, peak_gibibytes = line.split()
            step_run = recipe_run._replace(row_name=_STEP_ROW_PREFIX + command)
            total = totals.get(step_run, BenchmarkResult(0, 0))
            totals[step_run] = BenchmarkResult(
                total.seconds + float(seconds), max(total.peak_gibibytes, float(peak_gibibytes))
            )
        self.add_results(totals)

    def format_report(self, hours: float) -> str:
        """Return both tables and their notes. `hours` is the duration of the usual input."""
        notes = [
            f"{run.row_name}, {run.side}: {result.note}"
            for run, result in self.items()
            if result.note
        ]
        sections = [
            "Seconds, as Kaldi / pyaccent. A gap over 1 misses the target, and * marks a miss.",
            self._format_comparison_table(hours),
            self._format_pyaccent_only_table(hours),
            "\n".join([*notes, self._format_startup_note()]),
        ]
        return "\n\n".join(sections).replace("\\*", "*")

    def _format_comparison_table(self, hours: float) -> str:
        rows = [
            row
            for row in ALL_ROWS
            if row.kaldi_command and BenchmarkRun(row.name, "pyaccent") in self
        ]
        rows.sort(key=self._compute_gap, reverse=True)
        cells = [
            [
                row.name,
                _format_speech_hours(hours * row.speech_fraction),
                *self._format_target_cells(row),
                *self._format_scaling_cells(row.name),
            ]
            for row in rows
        ]
        header = ["work", "speech", "one core", "ratio", "target", "gap"]
        return ReportTable([*header, *_SCALING_COLUMNS, "time", "memory"], cells).as_markdown()

    def _format_pyaccent_only_table(self, hours: float) -> str:
        step_runs = [
            run
            for run in self
            if run.row_name.startswith(_STEP_ROW_PREFIX)
            and (run.size, run.core_count) == ("usual", 1)
        ]
        step_runs.sort(key=lambda run: self[run], reverse=True)
        speech_fractions = {row.name: row.speech_fraction for row in PYACCENT_ONLY_ROWS}
        speech_fractions |= {run.row_name: RECIPE_ROW.speech_fraction for run in step_runs}
        measured_names = {run.row_name for run in self}
        cells = [
            [
                name,
                _format_speech_hours(hours * fraction),
                self._format_time_cell(name, "usual", 1),
                *self._format_scaling_cells(name),
            ]
            for name, fraction in speech_fractions.items()
            if name in measured_names
        ]
        header = ["work", "speech", "one core", *_SCALING_COLUMNS, "time", "memory"]
        return ReportTable(header, cells).as_markdown()

    def _compute_gap(self, row: BenchmarkRow) -> float:
        kaldi_result = self.get(BenchmarkRun(row.name, "kaldi"))
        if not kaldi_result:
            return 0
        return row.compute_gap(
            kaldi_result.seconds, self[BenchmarkRun(row.name, "pyaccent")].seconds
        )

    def _format_target_cells(self, row: BenchmarkRow) -> list[str]:
        """Return the cells of the columns `one core`, `ratio`, `target` and `gap`."""
        time_cell = self._format_time_cell(row.name, "usual", 1)
        target_cell = f"{row.target_speedup}x"
        if row.target_speedup == DEFAULT_TARGET_SPEEDUP:
            target_cell += f" or +{TOLERANCE_SECONDS}"
        kaldi_result = self.get(BenchmarkRun(row.name, "kaldi"))
        if not kaldi_result:
            return [time_cell, "", target_cell, ""]
        speedup = kaldi_result.seconds / self[BenchmarkRun(row.name, "pyaccent")].seconds
        gap_cell = _format_with_limit(self._compute_gap(row), limit=1, decimals=2)
        return [time_cell, f"{speedup:.1f}x", target_cell, gap_cell]

    def _format_time_cell(self, row_name: str, size: str, core_count: int) -> str:
        """Return `Kaldi / pyaccent` in seconds, with * if the target is missed."""
        sides = ("kaldi", "pyaccent") if BenchmarkRun(row_name, "kaldi") in self else ("pyaccent",)
        results = [self.get(BenchmarkRun(row_name, side, size, core_count)) for side in sides]
        times = [result.seconds for result in results if result]
        if not times:
            return ""
        cell = " / ".join(
            _format_wall_time(result.seconds) if result else "-" for result in results
        )
        has_target = size == "usual" and len(times) == 2
        if has_target and ROWS_BY_NAME[row_name].compute_gap(*times) > 1:
            cell += "*"
        return cell

    def _format_scaling_cells(self, row_name: str) -> list[str]:
        """Return the cells of _SCALING_COLUMNS, then the growth of time and of memory."""
        cells = [self._format_time_cell(row_name, *column) for column in _SCALING_COLUMNS.values()]
        usual = self.get(BenchmarkRun(row_name, "pyaccent", "usual"))
        tenfold = self.get(BenchmarkRun(row_name, "pyaccent", "tenfold"))
        if not (usual and tenfold):
            return [*cells, "", ""]
        time_growth = tenfold.seconds / usual.seconds
        memory_growth = tenfold.peak_gibibytes / usual.peak_gibibytes
        return [
            *cells,
            _format_with_limit(time_growth, _MAX_TIME_GROWTH, decimals=1),
            _format_with_limit(memory_growth, _MAX_MEMORY_GROWTH, decimals=1),
        ]

    def _format_startup_note(self) -> str:
        table_tool_rows = [
            row
            for row in ALL_ROWS
            if row.is_kaldi_binary and row.prepare_inputs is prepare_features
        ]
        runs = [BenchmarkRun(row.name, "pyaccent", "tiny") for row in (HELP_ROW, *table_tool_rows)]
        times = [(self[run].seconds, run.row_name) for run in runs if run in self]
        if not times:
            return ""
        seconds, row_name = max(times)
        seconds_text = _format_with_limit(seconds, _MAX_STARTUP_SECONDS, decimals=2)
        return (
            f"Of --help and the table tools on the tiny input, the slowest is {row_name}, at "
            f"{seconds_text} s. The target is {_MAX_STARTUP_SECONDS} s."
        )


def _format_with_limit(value: float, limit: float, decimals: int) -> str:
    marker = "*" if value > limit else ""
    return f"{value:.{decimals}f}{marker}"


def _format_wall_time(seconds: float) -> str:
    if seconds < 10:
        return f"{seconds:.2f}"
    return f"{seconds:.1f}" if seconds < 100 else f"{seconds:.0f}"


def _format_speech_hours(hours: float) -> str:
    if not hours:
        return ""
    return f"{hours:g} h" if hours >= 1 else f"{60 * hours:.2g} min"

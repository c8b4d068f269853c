"""Times the rows of the speed table, and prints it. Run it through benchmarks/run.sh."""

from __future__ import annotations

import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal

from benchmarks import inputs
from benchmarks.inputs import SIZE_FACTORS, BenchmarkSources
from benchmarks.results import BenchmarkResult, BenchmarkResultStore, BenchmarkRun
from benchmarks.rows import ALL_ROWS, RECIPE_ROW, ROWS_BY_NAME, TRAINING_ROW, BenchmarkRow
from benchmarks.timing import CommandMeasurement, get_available_cores, measure_command, run_untimed
from pyaccent.cli.parser import parse_arguments
from pyaccent.errors import PyaccentError

_REPOSITORY_ROOT = Path(__file__).resolve().parent.parent
_REPEAT_BUDGET_SECONDS = 6  # no repeat starts once a command's runs total this
_TINY_MODEL_VARIABLES = "order=16 states=200 gaussians=1000"
_USUAL_MODEL_VARIABLES = "order=256 states=1000 gaussians=10000"

# Runs whose outputs other rows read, and the subdirectory of the work directory that keeps them.
_KALDI_TRAINING_RUN = BenchmarkRun(TRAINING_ROW.name, "kaldi")
_RECIPE_RUN = BenchmarkRun(RECIPE_ROW.name, "pyaccent")
_SAVED_OUTPUT_DIRECTORIES = {_KALDI_TRAINING_RUN: "kaldi", _RECIPE_RUN: "recipe"}
_PREREQUISITE_RUNS = {
    inputs.prepare_kaldi_models: _KALDI_TRAINING_RUN,
    inputs.prepare_alignments: _KALDI_TRAINING_RUN,
    inputs.prepare_decoding_inputs: _KALDI_TRAINING_RUN,
    inputs.prepare_lattices: _KALDI_TRAINING_RUN,
    inputs.prepare_rescoring_inputs: _KALDI_TRAINING_RUN,
    inputs.prepare_inference_inputs: _RECIPE_RUN,
    inputs.prepare_optional_step_inputs: _RECIPE_RUN,
}


@dataclass(frozen=True)
class BenchmarkSelection:
    only: Annotated[str, "regular expression for the names of the rows to time"] = ""
    runs: Annotated[str, "runs to time, of tiny, usual, tenfold and two-cores; default: all"] = ""
    side: Annotated[Literal["both", "kaldi", "pyaccent"], "implementation to time"] = "both"
    longest: Annotated[
        float, "skip Kaldi's tenfold and two-core runs estimated at more seconds; 0: no limit"
    ] = 0
    again: Annotated[bool, "repeat runs whose results are already in --work-dir"] = False
    repeats: Annotated[int, "maximum number of runs of a short command; the median is used"] = 3
    cpu_time: Annotated[bool, "report CPU time, not wall time, as on a loaded machine"] = False


def run_speed_benchmark(
    speech_dir: Annotated[Path | None, "any directory of audio files, for the tools"] = None,
    selection: BenchmarkSelection = BenchmarkSelection(),
    *,
    accents: Annotated[Path | None, "corpus with accent labels and transcripts"] = None,
    transcribed: Annotated[Path | None, "corpus for the recogniser, such as speechocean"] = None,
    kaldi_egs: Annotated[Path | None, "egs/wsj/s5 of Kaldi's repository, for its scripts"] = None,
    hours: Annotated[float, "hours of speech in the usual input"] = 3.0,
    work_dir: Annotated[Path | None, "directory that keeps inputs and results, to resume"] = None,
) -> None:
    """Time whole commands against Kaldi's. Synthetic speech replaces any corpus not given."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = (work_dir or Path(temporary_directory)).absolute()
        demo_directory = work_directory / "demo"
        sources = BenchmarkSources(
            speech_directory=(speech_dir or demo_directory).absolute(),
            accent_corpus=(accents or demo_directory).absolute(),
            transcribed_corpus=(transcribed or demo_directory).absolute(),
            kaldi_egs=kaldi_egs.absolute() if kaldi_egs else None,
            hours=hours,
        )
        corpora = (sources.speech_directory, sources.accent_corpus, sources.transcribed_corpus)
        uses_demo = demo_directory in corpora
        _create_size_directories(work_directory, sources)
        results_name = "cpu_times.json" if selection.cpu_time else "times.json"
        results = BenchmarkResultStore(work_directory / results_name, repr(sources))
        with chdir(work_directory):
            if uses_demo:
                run_untimed("pyaccent synthesise-demo demo")
            for row in ALL_ROWS:
                for run in _select_runs(row, selection, results):
                    if selection.again or run not in results:
                        _measure_run(run, sources, results, selection)
            print(results.format_report(hours))
            if Path("2048.gmm").exists():
                command = "python -m benchmarks.kernel_rate 2048.gmm ark:usual/39.ark"
                print(measure_command(command).output, end="")
        if not kaldi_egs:
            print("Rows that need Kaldi's scripts or their models were skipped: give --kaldi-egs.")
        if uses_demo:
            print("Some or all of the speech was synthetic.")


def _create_size_directories(work_directory: Path, sources: BenchmarkSources) -> None:
    """Create a directory for each input size, laid out as Kaldi's scripts expect of a recipe."""
    for size in SIZE_FACTORS:
        size_directory = work_directory / size
        size_directory.mkdir(parents=True, exist_ok=True)
        (size_directory / "path.sh").write_text('export LC_ALL=C PATH="$PWD/utils:$PATH"\n')
        for name in ("steps", "utils"):
            if sources.kaldi_egs and not (size_directory / name).is_symlink():
                (size_directory / name).symlink_to(sources.kaldi_egs / name)


def _select_runs(
    row: BenchmarkRow, selection: BenchmarkSelection, results: BenchmarkResultStore
) -> Iterator[BenchmarkRun]:
    """Yield the selected runs of `row`. The usual size is first, to estimate the others' times."""
    if not re.search(selection.only, row.name):
        return
    sizes = sorted(row.sizes, key=lambda size: size != "usual")
    configurations = {size: (size, 1) for size in sizes}
    if "usual" in sizes and len(get_available_cores()) > 1:
        configurations["two-cores"] = ("usual", 2)
    sides = ("kaldi", "pyaccent") if row.kaldi_command else ("pyaccent",)
    for name, (size, core_count) in configurations.items():
        if selection.runs and name not in selection.runs:
            continue
        for side in sides:
            usual_result = results.get(BenchmarkRun(row.name, side))
            if side == "kaldi" and name != "usual" and usual_result:
                estimated_seconds = usual_result.seconds * SIZE_FACTORS[size] / core_count
                if 0 < selection.longest < estimated_seconds:
                    continue
            if selection.side in ("both", side):
                yield BenchmarkRun(row.name, side, size, core_count)


def _measure_run(
    run: BenchmarkRun,
    sources: BenchmarkSources,
    results: BenchmarkResultStore,
    selection: BenchmarkSelection,
) -> None:
    """Time `run` and save its result. Skip it if it needs Kaldi's scripts and they are absent."""
    row = ROWS_BY_NAME[run.row_name]
    command = row.kaldi_command if run.side == "kaldi" else row.pyaccent_command
    if re.search(r"\b(steps|utils)/", command) and not sources.kaldi_egs:
        return
    if prerequisite := _PREREQUISITE_RUNS.get(row.prepare_inputs):
        prerequisite_output = Path(_SAVED_OUTPUT_DIRECTORIES[prerequisite])
        if not prerequisite_output.exists():
            _measure_run(prerequisite, sources, results, replace(selection, repeats=1))
        if not prerequisite_output.exists():
            return

    input_names = [run.size]
    if run.side == "kaldi" and row.is_kaldi_binary and run.core_count > 1:
        input_names = [f"{run.size}.{half}" for half in (1, 2)]
        command = (
            f"(cd ../{input_names[0]}; {command}) & cd ../{input_names[1]}; {command}; wait $!"
        )
    cores = get_available_cores()[: run.core_count]
    output_directory = Path(f"out{cores[0]}")  # a benchmark on another core may share the inputs
    model_variables = _TINY_MODEL_VARIABLES if run.size == "tiny" else _USUAL_MODEL_VARIABLES
    script = (
        f"root={shlex.quote(str(_REPOSITORY_ROOT))} out={output_directory} nj={run.core_count} "
        f"{model_variables}\n{command}"
    )
    with chdir(run.size):
        row.prepare_inputs(sources)
        output_directories = [Path("..", name, output_directory) for name in input_names]
        median = _measure_median(script, cores, output_directories, selection)
        note = ""
        if row.summarise_output and (run.size, run.core_count) == ("usual", 1):
            note = row.summarise_output(output_directory)
        if row is RECIPE_ROW:
            results.add_step_results(run, output_directory / "steps")
        if run in _SAVED_OUTPUT_DIRECTORIES:
            saved_directory = Path("..", _SAVED_OUTPUT_DIRECTORIES[run])
            if not saved_directory.exists():
                output_directory.rename(saved_directory)
    results.add_results({run: BenchmarkResult(median.seconds, median.peak_gibibytes, note)})
    summary = f"{median.seconds:.2f} s, {median.peak_gibibytes:.2f} GiB"
    print(*run, summary, note, sep="; ", file=sys.stderr)


def _measure_median(
    script: str, cores: list[int], output_directories: list[Path], selection: BenchmarkSelection
) -> CommandMeasurement:
    """Repeat `script` with emptied `output_directories`, and return the lower median by time."""
    measurements: list[CommandMeasurement] = []
    total_seconds = 0.0
    while len(measurements) < selection.repeats and total_seconds < _REPEAT_BUDGET_SECONDS:
        for directory in output_directories:
            shutil.rmtree(directory, ignore_errors=True)
            directory.mkdir()
        measurement = measure_command(script, cores)
        if selection.cpu_time:
            measurement = replace(measurement, seconds=measurement.cpu_seconds)
        measurements.append(measurement)
        total_seconds += measurements[-1].seconds
    measurements.sort(key=lambda measurement: measurement.seconds)
    return measurements[(len(measurements) - 1) // 2]


if __name__ == "__main__":
    try:
        command_line = sys.argv[1:] or ["--hours=3"]  # without arguments, the parser prints usage
        run_speed_benchmark(
            **parse_arguments(run_speed_benchmark, "benchmarks/run.sh", command_line)
        )
    except PyaccentError as error:
        sys.exit(f"error: {error}")

"""Runs a command over many recordings, with --output-dir, resuming, progress and --cmd."""

from __future__ import annotations

import functools
import math
import tempfile
import threading
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, ClassVar, Generic, TypeVar

from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.inference.batch import (
    AudioProcessor,
    OpenUtterance,
    Shard,
    make_progress,
    process_shards,
    split_into_shards,
)
from pyaccent.inference.inputs import InputSet, InputUtterance
from pyaccent.inference.output_tree import OutputFile, OutputStatus, plan_output_files
from pyaccent.io.input_protection import protect_inputs, register_input, require_not_input
from pyaccent.io.outputs import require_writable_directory
from pyaccent.log import hide_progress_bar, logger
from pyaccent.options import require_between
from pyaccent.runtime.threads import count_usable_cores

T = TypeVar("T")

OutputFiles = Mapping[InputUtterance, OutputFile]

_LOG_DIRECTORY = ".pyaccent-log"
_job_load_lock = threading.Lock()


@dataclass(frozen=True)
class BatchOptions:
    """Where the results of a command over many recordings go, and where the work runs."""

    output_dir: Annotated[
        Path | None,
        "write a file for each recording here, in a tree that mirrors the input's, and skip "
        "finished ones; default: print the results",
    ] = None
    force: Annotated[
        bool, "with --output-dir, replace existing files, even if they are finished or edited"
    ] = False
    nj: Annotated[int, "number of threads, or with --cmd, of jobs; 0: one per CPU core"] = 0
    cmd: Annotated[str, "Kaldi-style job launcher, such as slurm.sh; default: local threads"] = ""

    def __post_init__(self) -> None:
        require_between(self, 0, 10_000, "nj")


class BatchCommand(ABC, Generic[T]):
    """The work of one command. With --cmd, it and its results of type T are pickled."""

    progress_label: ClassVar[str]  # such as "Transcribing"

    @abstractmethod
    def load_processor(self) -> AudioProcessor[T]:
        """Load the models. This is called at most once in each process."""

    @abstractmethod
    def get_suffix(self) -> str:
        """Return the extension of the output files, such as `.srt`."""

    @abstractmethod
    def format_file(self, utterance: InputUtterance, result: T) -> str:
        """Return the contents of the output file of `utterance`."""

    @abstractmethod
    def describe_settings(self) -> object:
        """Return the models and options, as JSON or by repr. If they change, outputs are stale."""

    def describe_utterance(self, utterance: InputUtterance) -> object:
        """Return any other input of `utterance`, such as its text, in the same way."""
        return None


def run_batch(
    command: BatchCommand[T],
    inputs: InputSet,
    options: BatchOptions,
    handle_result: Callable[[InputUtterance, T], None],
) -> int:
    """Run `command` on `inputs`, and return the exit status: 1 if any input failed.

    `handle_result` gets each new result on this thread, after any output file has been written.
    Each error is logged when it occurs, and the other utterances are still processed.
    """
    error_messages: set[str] = set()

    def report_error(error: PyaccentError) -> None:
        if str(error) not in error_messages:  # a recording's utterances share its read error
            error_messages.add(str(error))
            logger.error("%s", error)

    for error in inputs.errors:
        report_error(error)
    output_files: dict[InputUtterance, OutputFile] = {}
    pending = set(inputs.utterances)
    if options.output_dir:
        output_files = _select_output_files(command, inputs, options, report_error)
        pending = set(output_files)
    result_count = 0
    if pending or not inputs.utterances:
        outcomes = _process_utterances(command, inputs.utterances, pending, output_files, options)
        for utterance, outcome in outcomes:
            if isinstance(outcome, PyaccentError):
                report_error(outcome)
            elif utterance in pending:
                result_count += 1
                with hide_progress_bar():
                    handle_result(utterance, outcome)
    if options.output_dir and result_count:
        logger.info("Wrote %s to %s.", format_count(result_count, "file"), options.output_dir)
    return PyaccentError.exit_status if error_messages else 0


def format_count(count: int, noun: str) -> str:
    """Return `count` with the regular `noun`: 1 file, 2 files."""
    return f"{count} {noun}{'' if count == 1 else 's'}"


@protect_inputs()
def _select_output_files(
    command: BatchCommand[T],
    inputs: InputSet,
    options: BatchOptions,
    report_error: Callable[[PyaccentError], None],
) -> dict[InputUtterance, OutputFile]:
    """Return the output file of each utterance that must be processed, and log the others."""
    assert options.output_dir
    require_writable_directory(options.output_dir)
    for path in inputs.list_files():
        register_input(path)
    settings = command.describe_settings()
    planned_files = plan_output_files(
        inputs.utterances,
        options.output_dir,
        command.get_suffix(),
        lambda utterance: (settings, command.describe_utterance(utterance)),
    )
    selected_files = {}
    paths_by_status = defaultdict(list)
    for utterance, output_file in planned_files:
        try:
            if isinstance(output_file, PyaccentError):
                raise output_file
            require_not_input(str(output_file.path))
            status = OutputStatus.MISSING if options.force else output_file.get_status()
        except PyaccentError as error:
            report_error(error)
            continue
        paths_by_status[status].append(str(output_file.path))
        if status in (OutputStatus.MISSING, OutputStatus.STALE):
            selected_files[utterance] = output_file

    if paths := paths_by_status[OutputStatus.FINISHED]:
        logger.info("Skipping %s.", format_count(len(paths), "finished recording"))
    if paths := paths_by_status[OutputStatus.STALE]:
        logger.info(
            "Replacing %s whose recording, model or options have changed.",
            format_count(len(paths), "file"),
        )
    if paths := paths_by_status[OutputStatus.USER_OWNED]:
        logger.warning(
            "keeping %s that you wrote or edited: %s. --force replaces such files.",
            format_count(len(paths), "file"),
            format_truncated_list(paths, 3),
        )
    return selected_files


def _process_utterances(
    command: BatchCommand[T],
    utterances: Sequence[InputUtterance],
    pending: set[InputUtterance],
    output_files: OutputFiles,
    options: BatchOptions,
) -> Iterator[tuple[InputUtterance, T | PyaccentError]]:
    """Yield the outcomes of the `pending` utterances, from local threads or a launcher's jobs."""
    # With --cmd too: that checks the models, and downloads them for jobs, which run offline.
    processor = command.load_processor()
    job_count = options.nj or count_usable_cores()
    max_batch_size = math.ceil(len(pending) / job_count) if options.cmd else None
    shards = split_into_shards(processor, utterances, pending, max_batch_size)
    with make_progress(command.progress_label, shards) as progress:
        if not (options.cmd and shards):
            writer = _add_file_writing(command, processor, output_files)
            yield from process_shards(writer, shards, options.nj, progress)
            return
        from pyaccent.runtime.launch import launch_jobs

        del processor
        log_root = (options.output_dir or Path()) / _LOG_DIRECTORY
        log_root.mkdir(parents=True, exist_ok=True)
        log_dir = Path(tempfile.mkdtemp(prefix="run-", dir=log_root))
        logger.info("The jobs' logs are in %s.", log_dir)
        job_shards = [
            (shard, {item: output_files[item] for item in shard if item in output_files})
            for shard in shards
        ]
        job_results = launch_jobs(
            _JobFunction(command),
            job_shards,
            options.cmd,
            job_count,
            log_dir,
            report_finished=lambda index: progress.finish_items(shards[index]),
        )
        for shard, outcomes in zip(shards, job_results, strict=True):
            yield from zip(shard, outcomes, strict=True)


def _add_file_writing(
    command: BatchCommand[T], processor: AudioProcessor[T], output_files: OutputFiles
) -> AudioProcessor[T]:
    """Return a processor that also writes `output_files`, so that an interrupt loses no result."""

    def process_and_write(batch: Sequence[OpenUtterance], threads: int) -> list[T]:
        results = processor.process_batch(batch, threads)
        for (utterance, _), result in zip(batch, results, strict=True):
            if utterance in output_files:
                output_files[utterance].write(command.format_file(utterance, result))
        return results

    return replace(processor, process_batch=process_and_write)


class _JobFunction:
    """Processes one shard in a launcher's job, and returns the outcomes in the shard's order."""

    def __init__(self, command: BatchCommand[Any]) -> None:
        self._command = command

    @functools.cached_property
    def _processor(self) -> AudioProcessor[Any]:
        return self._command.load_processor()

    def __call__(self, job_shard: tuple[Shard, OutputFiles]) -> list[Any]:
        shard, output_files = job_shard
        with _job_load_lock:
            writer = _add_file_writing(self._command, self._processor, output_files)
        outcomes = dict(process_shards(writer, [shard], threads=1))
        return [outcomes[utterance] for utterance in shard]

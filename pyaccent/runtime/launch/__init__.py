"""Runs shards as the jobs of a Kaldi-style launcher: `$cmd JOB=1:n LOG COMMAND`.

A shard is finished when its result file exists, whatever the launcher's exit status. Unfinished
shards are redistributed and retried, so the function must be idempotent. `launch.job` describes the
files that are exchanged with the jobs.
"""

from __future__ import annotations

import hashlib
import os
import pickle
import re
import secrets
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from pyaccent.errors import PyaccentError
from pyaccent.log import logger
from pyaccent.runtime.launch.job import (
    ERROR_SUFFIX,
    FUNCTION_FILE,
    RESULT_SUFFIX,
    SCRIPT_FILE,
    make_job_script,
)
from pyaccent.runtime.launch.process import parse_thread_count, run_launcher

MAX_ATTEMPTS = 3

_QUOTED_LOG_LINES = 15
_RESULTS_PREFIX = ".jobs-"
_PROCESS_RESULTS_PREFIX = f"{_RESULTS_PREFIX}{secrets.token_hex(4)}-"


def launch_jobs(
    function: Callable[[Any], Any],
    shards: Sequence[Any],
    cmd: str,
    max_jobs: int,
    log_dir: Path,
    report_finished: Callable[[int], None] | None = None,
) -> Iterator[Any]:
    """Yield `function(shard)` for each shard in order, computed by up to `max_jobs` jobs of `cmd`.

    `log_dir`, a subdirectory of the step's output, gets the jobs' logs and temporary files.
    `report_finished` gets the index of each shard that finishes, while the jobs run.
    """
    for directory in log_dir.glob(f"{_RESULTS_PREFIX}*"):
        if not directory.name.startswith(_PROCESS_RESULTS_PREFIX):  # left by a killed run
            shutil.rmtree(directory, ignore_errors=True)
    with _make_temporary_directory(log_dir, _PROCESS_RESULTS_PREFIX) as results_directory:
        pending = list(range(len(shards)))
        poll = _make_result_poller(results_directory, report_finished) if report_finished else None
        for attempt in range(MAX_ATTEMPTS):
            job_count = min(max_jobs, len(pending))
            log_stem = f"retry{attempt}" if attempt else "job"
            shards_by_job = [
                {index: shards[index] for index in pending[job_index::job_count]}
                for job_index in range(job_count)
            ]
            status = _run_attempt(
                function, shards_by_job, cmd, results_directory, log_dir, log_stem, poll
            )
            pending = _list_pending_shards(results_directory, len(shards))
            if not pending:
                break
            failed_jobs = [
                job_number
                for job_number, job_shards in enumerate(shards_by_job, 1)
                if job_shards.keys() & pending
            ]
            summary = f"{len(failed_jobs)} of {job_count} jobs of '{cmd}' failed"
            details = _describe_failure(log_dir / f"{log_stem}.{failed_jobs[0]}.log", status)
            if attempt + 1 == MAX_ATTEMPTS:
                raise PyaccentError(f"{summary} in the last of {MAX_ATTEMPTS} attempts. {details}")
            logger.warning("%s. Retrying their unfinished shards.", summary)
            logger.debug("%s", details)  # the step's next pass overwrites the job's log
        for index in range(len(shards)):
            yield _pop_result(results_directory, index)


def _run_attempt(
    function: Callable[[Any], Any],
    shards_by_job: list[dict[int, Any]],
    cmd: str,
    results_directory: Path,
    log_dir: Path,
    log_stem: str,
    poll: Callable[[], None] | None,
) -> int:
    """Run one job for each {shard index: shard}, and return the launcher's exit status."""
    for log_path in log_dir.glob(f"{log_stem}.*.log"):
        log_path.unlink()
    # Deleting the attempt's directory also makes an NFS client reread `results_directory`.
    with _make_temporary_directory(results_directory) as attempt_directory, ExitStack() as links:
        for file_name, content in [(FUNCTION_FILE, function), *enumerate(shards_by_job, 1)]:
            with open(attempt_directory / str(file_name), "wb") as stream:
                _JobPickler(stream, log_dir.parent, attempt_directory.name, links).dump(content)
        script = make_job_script(attempt_directory, parse_thread_count(cmd))
        (attempt_directory / SCRIPT_FILE).write_bytes(os.fsencode(script))

        safe_log_dir = links.enter_context(_make_shell_safe_path(log_dir))
        script_path = safe_log_dir / results_directory.name / attempt_directory.name / SCRIPT_FILE
        job_range = f"JOB=1:{len(shards_by_job)}"
        log_pattern = f"{safe_log_dir / log_stem}.JOB.log"
        return run_launcher(cmd, [job_range, log_pattern, "bash", str(script_path), "JOB"], poll)


def _make_result_poller(
    results_directory: Path, report_finished: Callable[[int], None]
) -> Callable[[], None]:
    """Return a function that calls `report_finished` with the index of each new result file."""
    reported_names: set[str] = set()

    def poll_results() -> None:
        for name in set(os.listdir(results_directory)) - reported_names:
            reported_names.add(name)
            if name.endswith(RESULT_SUFFIX):
                report_finished(int(name.removesuffix(RESULT_SUFFIX)))

    return poll_results


def _list_pending_shards(results_directory: Path, shard_count: int) -> list[int]:
    """Return the indices of the shards that have no result, up to the first that has an error.

    A PyaccentError means bad input, so it is not retried, and later shards are not needed.
    """
    file_names = set(os.listdir(results_directory))
    pending = []
    for index in range(shard_count):
        if f"{index}{ERROR_SUFFIX}" in file_names:
            break
        if f"{index}{RESULT_SUFFIX}" not in file_names:
            pending.append(index)
    return pending


def _pop_result(results_directory: Path, index: int) -> Any:
    """Return the result of the shard `index` and delete its file, or raise the shard's error."""
    error_path = results_directory / f"{index}{ERROR_SUFFIX}"
    if error_path.exists():
        raise pickle.loads(error_path.read_bytes())
    result_path = results_directory / f"{index}{RESULT_SUFFIX}"
    with open(result_path, "rb") as stream:
        result = pickle.load(stream)
    result_path.unlink()
    return result


def _describe_failure(log_path: Path, status: int) -> str:
    if not log_path.exists():
        return (
            f"The launcher exited with status {status}, and there is no {log_path}. Check that it "
            f"runs a command given as: JOB=1:2 {log_path.with_name('job.JOB.log')} echo JOB"
        )
    lines = log_path.read_text(errors="replace").splitlines()[-_QUOTED_LOG_LINES:]
    return "\n  ".join([f"Fix the cause and rerun the step. {log_path} ends:", *lines])


class _JobPickler(pickle.Pickler):
    """Redirects paths in the step's hidden directories, such as .staging, through a symbolic link.

    The link is deleted when this attempt ends, or with its directory when the step is rerun. So a
    job that has outlived its launcher cannot overwrite the output of later jobs.
    """

    def __init__(self, stream: Any, step_dir: Path, link_name: str, links: ExitStack) -> None:
        super().__init__(stream, pickle.HIGHEST_PROTOCOL)
        self._step_dir = step_dir.absolute()
        self._link_name = link_name
        self._links = links

    def reducer_override(self, value: Any) -> Any:
        if not (isinstance(value, Path) and value.absolute().is_relative_to(self._step_dir)):
            return NotImplemented
        subdirectory, *other_parts = value.absolute().relative_to(self._step_dir).parts or [""]
        if not re.match(r"\.\w", subdirectory):
            return NotImplemented
        link = self._step_dir / subdirectory / self._link_name
        if not link.is_symlink():
            self._links.enter_context(_make_temporary_link(link, Path()))
        return Path, (str(link), *other_parts)


@contextmanager
def _make_shell_safe_path(directory: Path) -> Iterator[Path]:
    """Yield a path to `directory` without shell metacharacters or `JOB`; if need be, a link.

    Kaldi's launchers paste paths into shell commands, and replace every JOB in them.
    """
    for name in (str(directory), os.path.relpath(directory.resolve())):
        if re.fullmatch(r"(?!-)[\w./+,@-]+", name, re.ASCII) and "JOB" not in name:
            yield Path(name)
            return
    link = Path(f".pyaccent-log-{hashlib.sha256(bytes(directory.resolve())).hexdigest()[:12]}")
    with _make_temporary_link(link, directory.resolve()):
        yield link


@contextmanager
def _make_temporary_directory(parent: Path, prefix: str = "") -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=prefix, dir=parent, ignore_cleanup_errors=True) as name:
        yield Path(name)


@contextmanager
def _make_temporary_link(link: Path, target: Path) -> Iterator[None]:
    with suppress(FileExistsError):
        link.symlink_to(target)
    try:
        yield
    finally:
        link.unlink(missing_ok=True)

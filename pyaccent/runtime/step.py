"""The decorators that make a function a step of the recipe.

A step reads input directories and writes `out_dir`. The output is replaced atomically. It has a
`step.json`, which records the inputs and options, and a log whose first line reruns the step. A
step is skipped if its fingerprint, a hash of its inputs, options and code, is unchanged.

Environment variables:

    PYACCENT_FORCE     If true, steps run even if they are up to date.
    PYACCENT_FINISHED  A directory that indexes finished outputs by fingerprint. An output that
                       exists elsewhere is linked, so that tagged experiments share their stages.
    PYACCENT_STATE     The recipe's state directory. A step checks that its inputs from skipped
                       stages are up to date, and records its output there.
    PYACCENT_RECIPE    The process id of run.sh. A step stops when that or its own parent exits.
"""

from __future__ import annotations

import dataclasses
import functools
import inspect
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, ParamSpec

from pyaccent.errors import PyaccentError, UsageError
from pyaccent.io.atomic import get_final_path, is_incomplete, open_atomic_directory
from pyaccent.io.provenance import redact_paths
from pyaccent.io.text import read_json, write_json
from pyaccent.log import log_to_file, logger
from pyaccent.runtime.code_digest import compute_function_digest, find_source_module
from pyaccent.runtime.command_line import (
    get_rerun_command,
    prepend_working_directory,
    set_current_command,
)
from pyaccent.runtime.input_digest import HARD_LINKED_SUFFIXES, compute_input_digest, hash_json
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.resume import delete_checkpoints, enable_checkpoints
from pyaccent.runtime.run_state import OutputRecord, RunState, format_stage
from pyaccent.runtime.staleness import STEP_RECORD_FILE, InputChecker, has_moved, hash_location
from pyaccent.runtime.watchdog import start_recipe_watchdog
from pyaccent.version import VERSION

P = ParamSpec("P")


def step(function: Callable[P, None]) -> Callable[P, None]:
    """Make `function` a step. It has a parameter `out_dir`; its other paths are its inputs."""
    return _make_step(function, is_cached=True)


def uncached_step(function: Callable[P, None]) -> Callable[P, None]:
    """Make `function` a step that always runs: it is quick, or reads more than its inputs."""
    return _make_step(function, is_cached=False)


def export_step(function: Callable[P, None]) -> Callable[P, None]:
    """Make `function` an `uncached_step` for distribution: it keeps no log and no local path."""
    return _make_step(function, is_cached=False, is_export=True)


def _make_step(
    function: Callable[..., None], is_cached: bool, is_export: bool = False
) -> Callable[..., None]:
    name = function.__name__
    get_code_digest = functools.cache(lambda: compute_function_digest(function))

    @functools.wraps(function)
    def run_step(*args: object, **kwargs: object) -> None:
        call = inspect.signature(function).bind(*args, **kwargs)
        call.apply_defaults()
        out_dir: Path = call.arguments["out_dir"]
        inputs, options = _split_arguments(call.arguments)
        start_recipe_watchdog()

        state = RunState.from_environment()
        if state and state.first_stage > 1:
            InputChecker(state, compute_input_digest, state.first_stage).require_current(inputs)
        for path in inputs:
            _require_input(path, out_dir)
        digests = [compute_input_digest(path) for path in inputs]
        fingerprint = hash_json([name, VERSION, get_code_digest(), options, *digests])
        may_reuse = is_cached and not _is_forced(state, out_dir, fingerprint)

        if may_reuse and _is_finished(out_dir, fingerprint):
            logger.info("%s is up to date.", out_dir)
        else:
            command = get_rerun_command(function, call.arguments)
            with (
                open_atomic_directory(out_dir, name) as staging_directory,
                _open_log(out_dir, name, command, keep_log=not is_export),
                set_current_command(command),  # for nested steps
            ):
                logger.debug("%s: inputs %s, options %s", name, [*map(str, inputs)], options)
                if is_cached and not may_reuse:
                    delete_checkpoints(out_dir)
                is_linked = may_reuse and _link_finished_output(fingerprint, staging_directory)
                if not is_linked:
                    _call_with_staging(function, call, staging_directory, fingerprint)
                record = {
                    "step": name,
                    "version": VERSION,
                    "inputs": [str(path) for path in inputs],
                    "digests": digests,
                    "options": options,
                    "code_digest": get_code_digest(),
                    "fingerprint": fingerprint,
                    "files": sorted(os.listdir(staging_directory)),
                    "history": read_step_history(*inputs),
                }
                if any(staging_directory.glob("*.scp")):
                    record["location"] = hash_location(out_dir)
                if is_export:
                    input_names = [path.absolute().name for path in inputs]
                    record = redact_paths(record | {"inputs": input_names})
                write_json(staging_directory / STEP_RECORD_FILE, record)

        delete_checkpoints(out_dir)
        if state:
            _record_output(state, function, out_dir, dict(zip(inputs, digests, strict=True)))
        index_path = _get_index_path(fingerprint)
        if is_cached and index_path:
            index_path.parent.mkdir(parents=True, exist_ok=True)
            index_path.write_bytes(os.fsencode(out_dir.absolute()))

    return run_step


def _call_with_staging(
    function: Callable[..., None],
    call: inspect.BoundArguments,
    staging_directory: Path,
    fingerprint: str,
) -> None:
    """Call `function` with `staging_directory` as its `out_dir`.

    Job logs and checkpoints go to the real `out_dir`, so that they survive a failure.
    """
    out_dir = call.arguments["out_dir"]
    call.arguments["out_dir"] = staging_directory
    if jobs := call.arguments.get("jobs"):
        call.arguments["jobs"] = dataclasses.replace(jobs, log_dir=out_dir / "log")
    with enable_checkpoints(out_dir, fingerprint):
        function(*call.args, **call.kwargs)


@contextmanager
def _open_log(out_dir: Path, step_name: str, command: str, keep_log: bool) -> Iterator[None]:
    """Log to out_dir/log/STEP_NAME.log, starting with `command` (empty if there is none)."""
    first_line = f"# {step_name} was called from Python, and cannot be imported."
    if command:
        first_line = prepend_working_directory(command)
    try:
        with log_to_file(out_dir / "log" / f"{step_name}.log", first_line):
            yield
    finally:
        if not keep_log:
            shutil.rmtree(out_dir / "log", ignore_errors=True)


def _is_forced(state: RunState | None, out_dir: Path, fingerprint: str) -> bool:
    """Return whether PYACCENT_FORCE requires the step that writes `out_dir` to run.

    With a `state`, it applies only from the requested stage on, and once to each step.
    """
    value = os.environ.get("PYACCENT_FORCE", "")
    if value not in ("", "0", "false", "1", "true"):
        raise UsageError(f"PYACCENT_FORCE takes true or false, not '{value}'.")
    if value not in ("1", "true"):
        return False
    if not state:
        return True
    record = state.read_output(out_dir)
    has_run = (
        record is not None
        and (record.run_id, record.fingerprint) == (state.run_id, fingerprint)
        and record.last_stage >= state.requested_stage
    )
    return state.get_current_stage() >= state.requested_stage and not has_run


def _record_output(
    state: RunState, function: Callable[..., None], out_dir: Path, input_digests: dict[Path, str]
) -> None:
    """Write the `OutputRecord` of `out_dir` to the recipe's `state`."""
    step_record = read_json(out_dir / STEP_RECORD_FILE)
    previous = state.read_output(out_dir)
    stage = state.get_current_stage()
    module = find_source_module(function)
    settings_by_stage = {}
    if previous and previous.fingerprint == step_record["fingerprint"]:
        settings_by_stage = previous.settings_by_stage
    settings_by_stage[format_stage(stage)] = state.get_stage_settings(stage)
    record = OutputRecord(
        path=state.get_key(out_dir),
        fingerprint=step_record["fingerprint"],
        files=step_record["files"],
        input_digests={state.get_key(path): value for path, value in input_digests.items()},
        source_module=dataclasses.asdict(module) if module else None,
        code_digest=step_record["code_digest"],
        settings_by_stage=settings_by_stage,
        run_id=state.run_id,
        last_stage=stage,
    )
    state.write_output(record)


def _require_input(path: Path, out_dir: Path) -> None:
    if not path.exists():
        raise PyaccentError(f"{path} does not exist. Check the path, or make it first.")
    if path.resolve() == out_dir.resolve():
        raise PyaccentError(f"{out_dir} is an input too. Name another output directory.")
    if is_incomplete(path, STEP_RECORD_FILE):
        raise PyaccentError(f"{path} is unfinished. Rerun the step that writes it.")


def _split_arguments(arguments: dict[str, Any]) -> tuple[list[Path], dict[str, Any]]:
    """Return the input paths and the flattened options, omitting `Jobs`: it changes no result."""
    inputs: list[Path] = []
    options: dict[str, Any] = {}
    for name, value in arguments.items():
        if name == "out_dir" or value is None or isinstance(value, Jobs):
            continue
        if isinstance(value, Path | list):
            inputs += value if isinstance(value, list) else [value]
        else:
            # Two option classes may have a field name in common. The second gets a prefix.
            options |= {
                f"{name}_{key}" if key in options else key: field_value
                for key, field_value in _flatten_options({name: value}).items()
            }
    return inputs, options


def _flatten_options(values: dict[str, Any]) -> dict[str, Any]:
    """Return `values` with each dataclass, at any depth, replaced by its fields."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        flat |= _flatten_options(vars(value)) if dataclasses.is_dataclass(value) else {name: value}
    return flat


def read_step_history(*directories: Path) -> list[dict[str, Any]]:
    """Return {"step": name, "options": values} for each distinct step behind `directories`.

    A step comes after the steps that wrote its inputs.
    """
    steps: list[dict[str, Any]] = []
    for directory in directories:
        if (directory / STEP_RECORD_FILE).is_file():
            record = read_json(directory / STEP_RECORD_FILE)
            last_step = {"step": record["step"], "options": record["options"]}
            steps += [entry for entry in [*record["history"], last_step] if entry not in steps]
    return steps


def copy_output(directory: Path, target: Path, exclude: str = "") -> None:
    """Copy or hard-link the files that a step wrote in `directory` to `target`, except `exclude`.

    That omits step.json, the logs, and the outputs of later steps inside `directory`. A directory
    without a step.json is copied whole.
    """
    target.mkdir(exist_ok=True)
    has_record = (directory / STEP_RECORD_FILE).exists()
    names = (
        read_json(directory / STEP_RECORD_FILE)["files"] if has_record else os.listdir(directory)
    )
    for name in names:
        if name != exclude:
            _link_or_copy(directory / name, target / name)


def _is_finished(directory: Path, fingerprint: str) -> bool:
    """Return whether `directory` is a complete output with `fingerprint` and valid scp files.

    The scp files hold absolute paths, which are wrong once the directory has moved.
    """
    if not (directory / STEP_RECORD_FILE).is_file():
        return False
    record = read_json(directory / STEP_RECORD_FILE)
    if record.get("fingerprint") != fingerprint or has_moved(directory, record):
        return False
    paths = [directory.absolute() / name for name in record["files"]]
    if not all(path.exists() for path in paths):
        return False
    archives = [path for path in paths if path.name.endswith(".ark") and path.stat().st_size]
    return all(os.fsencode(path) in path.with_suffix(".scp").read_bytes() for path in archives)


def _get_index_path(fingerprint: str) -> Path | None:
    """Return the file in PYACCENT_FINISHED that names the output with `fingerprint`, or None."""
    index_directory = os.environ.get("PYACCENT_FINISHED")
    return Path(index_directory, fingerprint) if index_directory else None


def _link_finished_output(fingerprint: str, staging: Path) -> bool:
    """Fill `staging` from a finished output with `fingerprint`. Return whether there was one."""
    index_path = _get_index_path(fingerprint)
    if not (index_path and index_path.exists()):
        return False
    source = Path(os.fsdecode(index_path.read_bytes()))
    if not _is_finished(source, fingerprint):
        return False
    old_prefix = os.fsencode(source) + b"/"
    new_prefix = os.fsencode(get_final_path(staging)) + b"/"
    for name in read_json(source / STEP_RECORD_FILE)["files"]:
        if name.endswith(".scp"):
            script = (source / name).read_bytes()
            (staging / name).write_bytes(script.replace(old_prefix, new_prefix))
        else:
            _link_or_copy(source / name, staging / name)
    if not _is_finished(source, fingerprint):
        raise PyaccentError(f"another run changed {source} as it was being reused. Start again.")
    logger.info(
        "%s is the same as %s.", os.path.relpath(get_final_path(staging)), os.path.relpath(source)
    )
    return True


def _link_or_copy(source: str | Path, target: str | Path) -> None:
    """Hard-link large files and copy the others, which users may edit in place."""
    with suppress(OSError):  # another file system, or one without hard links
        if Path(source).suffix in HARD_LINKED_SUFFIXES:
            os.link(source, target)
            return
    if os.path.isdir(source):
        shutil.copytree(source, target, copy_function=_link_or_copy)
    else:
        shutil.copy2(source, target)

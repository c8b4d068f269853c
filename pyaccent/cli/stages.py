"""Commands for run.sh: lock an experiment, record the start of a run, select results to report."""

from __future__ import annotations

import os
import re
import secrets
import time
from collections import Counter
from pathlib import Path
from typing import Annotated

from pyaccent.errors import PyaccentError
from pyaccent.io.atomic import try_lock_file
from pyaccent.io.text import read_text
from pyaccent.log import logger
from pyaccent.runtime.input_digest import compute_digest, compute_input_digest
from pyaccent.runtime.run_state import RUN_FILE, RunState, format_stage
from pyaccent.runtime.staleness import InputChecker

# A killed run holds its lock until its last step has exited.
_LOCK_ATTEMPTS = 50
_LOCK_RETRY_SECONDS = 0.1
_RESULT_DIRECTORIES = ("decide_dev", "decide_test", "score_dev", "score_test")


def hold_lock(
    descriptor: Annotated[int, "file descriptor of the lock file, which the shell keeps open"],
    name: Annotated[str, "the directory that the lock protects, for the error message"],
) -> None:
    """Lock an experiment's directory against other runs until the calling shell exits."""
    for _ in range(_LOCK_ATTEMPTS):
        if try_lock_file(descriptor):
            return
        time.sleep(_LOCK_RETRY_SECONDS)
    raise PyaccentError(
        f"another run is working in {name}. Wait for it, or give this one its own --tag or "
        "--work-dir."
    )


def begin_run(
    recipe_dir: Annotated[Path, "the directory of run.sh"],
    work_dir: Annotated[Path, "the parent of data/ and exp/"],
    state_dir: Annotated[Path, "the value of PYACCENT_STATE for the run's steps"],
    *,
    first_stage: Annotated[float, "the first stage that will run"] = 1,
    requested_stage: Annotated[float, "the first stage that PYACCENT_FORCE applies to"] = 1,
    last_stage: Annotated[float, "the last stage that will run"] = 99,
    settings: Annotated[str, "the recipe's settings, as key=value lines"] = "",
) -> None:
    """Record a run's stages and settings, against which its steps check their inputs."""
    stages_by_setting = read_setting_stages(recipe_dir / "conf" / "setting_stages.txt")
    described_settings = {
        name: {
            "value": value,
            "identity": _identify_value(name, value, recipe_dir),
            "stages": stages_by_setting.get(name),
        }
        for name, value in re.findall(r"^(\w+)=(.*)$", settings, re.MULTILINE)
    }
    completed_stages = []
    if (state_dir / RUN_FILE).exists():
        previous = RunState.read(state_dir)
        if previous.settings.get("fold") == described_settings.get("fold"):
            completed_stages = previous.list_completed_stages()
    RunState(
        directory=state_dir,
        run_id=secrets.token_hex(8),
        work_directory=os.path.abspath(work_dir),
        first_stage=first_stage,
        requested_stage=requested_stage,
        last_stage=last_stage,
        completed_stages=completed_stages,
        settings=described_settings,
    ).write()


def read_setting_stages(path: Path) -> dict[str, list[float]]:
    """Return the stages that read each setting, from lines of the form `SETTING...: STAGE...`."""
    stages_by_setting: dict[str, list[float]] = {}
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        text = line.partition("#")[0].strip()
        if not text:
            continue
        match = re.fullmatch(r"([\w\s]+):((?:\s*\d+(?:\.\d)?\b)*)", text)
        if not match:
            raise PyaccentError(
                f"{path}:{line_number}: expected SETTING...: STAGE..., and found '{text}'. "
                "Correct the line."
            )
        for name in match[1].split():
            stages_by_setting.setdefault(name, []).extend(map(float, match[2].split()))
    return stages_by_setting


def _identify_value(name: str, value: str, recipe_dir: Path) -> str:
    """Return the identity of a setting: a file's digest, a directory's real path, or `value`."""
    if re.fullmatch(r"true|false|[0-9. ]*", value) and name != "corpus_dir":
        return value
    for path in (Path(value), recipe_dir / value):
        if os.path.isfile(path):
            return compute_digest(path)
    if os.path.isdir(value) and (os.sep in value or name == "corpus_dir"):
        return os.path.realpath(value)
    return value


def select_current_systems(
    system_dirs: Annotated[
        list[Path], "system directories; those with the same name are folds of one system"
    ],
    *,
    fold_count: Annotated[int, "the number of folds that the report pools"] = 1,
) -> None:
    """Print the index, from 0, of each system whose results are complete and up to date.

    Stale results or missing folds of a stage before --stage are an error. A system of a later
    stage, which this run has not reached, is omitted instead. Without PYACCENT_STATE there are no
    records to check, and every system is selected.
    """
    state = RunState.from_environment()
    if not state:
        print(*range(len(system_dirs)), sep="\n")
        return
    checker = InputChecker(state, compute_input_digest, state.first_stage)
    completed_stages = state.list_completed_stages()
    fold_counts = Counter(system_dir.name for system_dir in system_dirs)
    omitted: set[str] = set()
    for system_dir in system_dirs:
        name = system_dir.name
        candidates = [system_dir, *(system_dir / result for result in _RESULT_DIRECTORIES)]
        for path in filter(Path.exists, candidates):
            if record := state.read_output(path):
                stage = record.get_stage(state.first_stage)
                # A completed stage may skip a fold, such as one with a single region.
                lacks_folds = fold_counts[name] < fold_count and stage not in completed_stages
                if stage < state.first_stage:
                    checker.require_current([path])
                if stage < state.first_stage and lacks_folds:
                    raise PyaccentError(
                        f"{name} has results for only {fold_counts[name]} of {fold_count} folds. "
                        f"Start from --stage {format_stage(stage)}."
                    )
                if lacks_folds:
                    omitted.add(name)
            if checker.find_problems(path):
                omitted.add(name)
    for index, system_dir in enumerate(system_dirs):
        if system_dir.name not in omitted:
            print(index)
    if omitted:
        logger.info("The report omits incomplete or stale systems: %s.", ", ".join(sorted(omitted)))

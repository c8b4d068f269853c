"""Checks that the outputs of the stages that `run.sh --stage N` skips are complete and current."""

from __future__ import annotations

import functools
import hashlib
import itertools
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyaccent.errors import PyaccentError
from pyaccent.io.atomic import is_incomplete, is_pyaccent_output
from pyaccent.io.text import read_json
from pyaccent.runtime.code_digest import SourceModule, compute_code_digest
from pyaccent.runtime.run_state import OutputRecord, RunState, format_stage

STEP_RECORD_FILE = "step.json"

_FIRST_STAGE = 1.0


def hash_location(directory: Path) -> str:
    """Return a hash of the real path of `directory`, which step.json stores as `location`."""
    return hashlib.sha256(os.fsencode(directory.resolve())).hexdigest()[:32]


def has_moved(directory: Path, step_record: dict[str, Any]) -> bool:
    """Return whether the scp files of `directory` were written when it had another path."""
    return "location" in step_record and step_record["location"] != hash_location(directory)


@dataclass(frozen=True, order=True)
class InputProblem:
    """An output that is missing, incomplete or out of date."""

    stage: float  # the stage to rerun
    message: str


class InputChecker:
    """Finds the problems of outputs and their ancestors, for a run from `first_stage`."""

    def __init__(
        self, state: RunState, digest_function: Callable[[Path], str], first_stage: float
    ) -> None:
        self._state = state
        self._first_stage = first_stage
        self._digest = functools.cache(digest_function)
        self._compute_code_digest = functools.cache(compute_code_digest)
        self._problems_by_key: dict[str, set[InputProblem]] = {}

    def require_current(self, paths: Iterable[Path]) -> None:
        """Raise an error that names the stage to start from, if a skipped stage must run."""
        if problems := self._find_skipped_problems(paths):
            problem = min(problems)
            stage = format_stage(self._find_restart_stage(problem.stage))
            raise PyaccentError(f"{problem.message} Start from --stage {stage}.")

    def find_problems(self, path: Path) -> set[InputProblem]:
        """Return the problems of `path` and of the outputs that it was made from.

        `path` must be complete. Its ancestors may have been deleted to save space.
        """
        record = self._find_record(path)
        if not record:
            reason = self._explain_unrecorded(path)
            return (
                {InputProblem(self._find_skipped_stage(), f"{path} {reason}.")} if reason else set()
            )
        problems = self._find_lineage_problems(record)
        if reason := self._explain_incomplete(record):
            return problems | {self._describe_problem(record, reason)}
        return problems

    def _find_skipped_problems(self, paths: Iterable[Path]) -> list[InputProblem]:
        problems = itertools.chain.from_iterable(map(self.find_problems, paths))
        return [problem for problem in problems if problem.stage < self._first_stage]

    def _find_restart_stage(self, stage: float) -> float:
        """Lower `stage` until the known inputs of the stages from there on are current too."""
        state = self._state
        current_stage = state.get_current_stage()
        inputs = {
            state.get_path(key)
            for record in state.list_outputs()
            if any(stage <= float(number) <= current_stage for number in record.settings_by_stage)
            for key in record.input_digests
        }
        checker = InputChecker(state, self._digest, stage)
        problems = checker._find_skipped_problems(filter(checker._find_record, inputs))
        return self._find_restart_stage(min(problems).stage) if problems else stage

    def _find_record(self, path: Path) -> OutputRecord | None:
        """Return the record of `path`, or of its parent if the parent's step wrote `path`."""
        if record := self._state.read_output(path):
            return record
        parent = self._state.read_output(path.parent)
        return parent if parent and path.name in parent.files else None

    def _find_lineage_problems(self, record: OutputRecord) -> set[InputProblem]:
        """Return a problem for each output that is out of date: `record`'s, or an ancestor."""
        state = self._state
        if state.run_id in (record.run_id, record.checked_run_id):
            return set()
        if record.path in self._problems_by_key:
            return self._problems_by_key[record.path]
        problems = self._problems_by_key[record.path] = set()
        directory = state.get_path(record.path)
        if (
            directory.exists()
            and not is_pyaccent_output(directory)
            and not (directory / STEP_RECORD_FILE).exists()
        ):
            return problems  # the user has replaced it with a directory of their own
        if reason := self._explain_stale(record):
            problems.add(self._describe_problem(record, f"is out of date: {reason}"))
        for key in record.input_digests:
            if ancestor := self._find_record(state.get_path(key)):
                problems |= self._find_lineage_problems(ancestor)
        if not problems and max(map(float, record.settings_by_stage)) < state.first_stage:
            record.checked_run_id = state.run_id
            state.write_output(record)
        return problems

    def _explain_stale(self, record: OutputRecord) -> str:
        """Return why the output of `record` is out of date, or "" if it is current."""
        directory = self._state.get_path(record.path)
        if (directory / STEP_RECORD_FILE).exists():
            step_record = read_json(directory / STEP_RECORD_FILE)
            if step_record.get("fingerprint") != record.fingerprint:
                return "it has since been made with other options or inputs"
            if has_moved(directory, step_record):
                return "it has been moved or copied, and its scp files hold the old paths"
        if reason := self._explain_changed_setting(record):
            return reason
        if record.source_module:
            module = SourceModule(**record.source_module)
            if self._compute_code_digest(module) != record.code_digest:
                return f"the code of {module.name}, or of a module that it imports, has changed"
        for key, recorded_digest in record.input_digests.items():
            path = self._state.get_path(key)
            if path.exists() and self._digest(path) != recorded_digest:
                return f"{path} has changed since"
        return ""

    def _explain_changed_setting(self, record: OutputRecord) -> str:
        stage = record.get_stage(self._first_stage)
        recorded_settings = record.settings_by_stage[format_stage(stage)]
        for name, current in self._state.get_stage_settings(stage).items():
            recorded = recorded_settings.get(name, current)
            if recorded["identity"] == current["identity"]:
                continue
            if recorded["value"] == current["value"]:
                return f"{current['value']}, the value of {name}, has changed since"
            reason = (
                f"that stage ran with {name}={recorded['value']}, and these settings give "
                f"{name}={current['value']}"
            )
            if self._state.settings[name]["stages"] is None:
                reason += " (conf/setting_stages.txt does not list the stages that read it)"
            return reason
        return ""

    def _explain_incomplete(self, record: OutputRecord) -> str:
        """Return what the output of `record` lacks, or "" if it is complete."""
        directory = self._state.get_path(record.path)
        if not directory.exists():
            return "is missing"
        if not (directory / STEP_RECORD_FILE).exists():
            return "is unfinished" if is_pyaccent_output(directory) else ""
        # Deleting an optional table of a data directory, such as spk2gender, is an edit.
        is_data_directory = "utt2spk" in record.files
        for name in record.files:
            if not (directory / name).exists() and ("." in name or not is_data_directory):
                return f"is incomplete: {name} is missing"
        return ""

    def _explain_unrecorded(self, path: Path) -> str:
        """Return what is wrong with an input that has no record, or "" if nothing is."""
        if Path(self._state.get_key(path)).parts[:1] not in (("data",), ("exp",)):
            return ""
        if any(path == Path(setting["value"]) for setting in self._state.settings.values()):
            return ""  # the user's choice, such as phone_model
        if not path.exists():
            return "is missing"
        if is_incomplete(path, STEP_RECORD_FILE):
            return "is unfinished"
        if (path / STEP_RECORD_FILE).exists() and "code_digest" not in read_json(
            path / STEP_RECORD_FILE
        ):
            return "was made by an earlier version of pyaccent"
        return ""

    def _find_skipped_stage(self) -> float:
        """Return the stage most likely to make an input that has no record.

        That is the start of the last sequence of stages that have never completed, or an earlier
        stage whose settings have changed. Stage 1 is always sufficient.
        """
        state = self._state
        candidates = []
        skipped = [stage for stage in state.list_reached_stages() if stage < self._first_stage]
        for is_complete, stages in itertools.groupby(skipped, state.completed_stages.__contains__):
            if not is_complete:
                candidates = [next(stages)]
        for record in state.list_outputs():
            stage = record.get_stage(self._first_stage)
            if stage < self._first_stage and self._explain_changed_setting(record):
                candidates.append(stage)
        return min(candidates, default=_FIRST_STAGE)

    def _describe_problem(self, record: OutputRecord, reason: str) -> InputProblem:
        stage = record.get_stage(self._first_stage)
        path = self._state.get_path(record.path)
        return InputProblem(stage, f"{path}, which stage {format_stage(stage)} makes, {reason}.")

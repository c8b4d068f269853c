"""The state directory of an experiment: its current run, and how each output was made.

    run.json          the current run's id, stages and settings; `pyaccent begin-run` writes it
    stages            the stage numbers that this run has reached; the shell appends to it
    PID.job           the stage number of a background job that has not succeeded yet
    outputs/*.json    one `OutputRecord` for each step output

Steps find the directory in PYACCENT_STATE, and their stage number in PYACCENT_STAGE. These records
are kept apart from step.json, which is distributed with a model.
"""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from pyaccent.errors import convert_parse_errors
from pyaccent.io.atomic import write_text
from pyaccent.io.text import read_json

RUN_FILE = "run.json"
STAGES_FILE = "stages"
_JOB_FILE_PATTERN = "*.job"


def format_stage(stage: float) -> str:
    """Return a stage number as run.sh spells it: `9` or `9.2`."""
    return str(float(stage)).removesuffix(".0")


@dataclass
class OutputRecord:
    """How a step's output was made. Paths inside the work directory are relative to it."""

    path: str
    fingerprint: str
    files: list[str]
    input_digests: dict[str, str]
    source_module: dict[str, str] | None  # the fields of a SourceModule
    code_digest: str
    settings_by_stage: dict[str, dict[str, Any]]  # for each stage that has called the step
    run_id: str  # the last run that called the step
    last_stage: float  # the stage of that call
    checked_run_id: str = ""  # the last run that found it up to date without calling the step

    def get_stage(self, first_stage: float) -> float:
        """Return the last stage before `first_stage` that makes it, or else the first that does."""
        stages = [*map(float, self.settings_by_stage)]
        return max((stage for stage in stages if stage < first_stage), default=min(stages))


@dataclass
class RunState:
    """The current run of the recipe, as stored in the state directory `directory`."""

    directory: Path
    run_id: str
    work_directory: str
    first_stage: float
    requested_stage: float  # later than `first_stage` when a new tag starts from stage 1
    last_stage: float
    completed_stages: list[float]  # by earlier runs with the same --fold
    settings: dict[str, dict[str, Any]]  # by name: "value", "identity" and "stages"

    @classmethod
    def read(cls, directory: Path) -> RunState:
        with convert_parse_errors(directory / RUN_FILE):
            return cls(directory, **read_json(directory / RUN_FILE))

    @classmethod
    def from_environment(cls) -> RunState | None:
        """Read the state in PYACCENT_STATE, or return None if that is not set."""
        directory = os.environ.get("PYACCENT_STATE")
        return cls.read(Path(directory)) if directory else None

    def write(self) -> None:
        """Start the run: write run.json, and clear the reached stages and unfinished jobs."""
        (self.directory / "outputs").mkdir(parents=True, exist_ok=True)
        (self.directory / STAGES_FILE).write_text("")
        for path in self.directory.glob(_JOB_FILE_PATTERN):
            path.unlink()
        fields = {name: value for name, value in asdict(self).items() if name != "directory"}
        write_text(self.directory / RUN_FILE, json.dumps(fields, indent=2))

    def get_current_stage(self) -> float:
        return float(os.environ.get("PYACCENT_STAGE") or self.first_stage)

    def list_reached_stages(self) -> list[float]:
        return [*map(float, (self.directory / STAGES_FILE).read_text().split())]

    def list_completed_stages(self) -> list[float]:
        """Return the stages that this run or earlier ones have completed, sorted.

        A selected stage is complete once the shell has reached the next one, and its background
        jobs have succeeded.
        """
        reached = self.list_reached_stages()
        selected = {stage for stage in reached if self.first_stage <= stage <= self.last_stage}
        unfinished = set(reached[-1:])
        for path in self.directory.glob(_JOB_FILE_PATTERN):
            unfinished.update(map(float, path.read_text().split()))
        return sorted({*self.completed_stages, *selected} - (selected & unfinished))

    def get_stage_settings(self, stage: float) -> dict[str, dict[str, Any]]:
        """Return the settings that `stage` reads. One with no declared stages applies to all."""
        return {
            name: {"value": setting["value"], "identity": setting["identity"]}
            for name, setting in self.settings.items()
            if setting["stages"] is None or stage in setting["stages"]
        }

    def get_key(self, path: Path) -> str:
        """Return `path` as records store it: relative to the work directory, or absolute."""
        absolute_path = Path(os.path.abspath(path))
        if absolute_path.is_relative_to(self.work_directory):
            return str(absolute_path.relative_to(self.work_directory))
        return str(absolute_path)

    def get_path(self, key: str) -> Path:
        """Return the path for `key`, relative to the current directory if it is inside that."""
        path = Path(self.work_directory, key)
        return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path

    def read_output(self, path: Path) -> OutputRecord | None:
        """Return the record of the step output `path`, or None if it has none."""
        record_path = self._get_record_path(self.get_key(path))
        return _read_record(record_path) if record_path.exists() else None

    def list_outputs(self) -> Iterator[OutputRecord]:
        return map(_read_record, sorted((self.directory / "outputs").glob("*.json")))

    def write_output(self, record: OutputRecord) -> None:
        write_text(self._get_record_path(record.path), json.dumps(asdict(record), indent=2))

    def _get_record_path(self, key: str) -> Path:
        name = hashlib.sha256(os.fsencode(key)).hexdigest()[:32]
        return self.directory / "outputs" / f"{name}.json"


def _read_record(path: Path) -> OutputRecord:
    with convert_parse_errors(path):
        return OutputRecord(**read_json(path))

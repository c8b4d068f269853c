"""model.json, which describes an exported model: its task, format version and files."""

from __future__ import annotations

import os
import shutil
from pathlib import Path
from typing import Any

from pyaccent.errors import PyaccentError
from pyaccent.io.manifest import build_manifest, verify_manifest
from pyaccent.io.text import read_json, write_json
from pyaccent.log import logger
from pyaccent.version import VERSION

BUILTIN_PREFIX = "builtin:"
BUILTIN_MODELS_DIRECTORY = Path(__file__).parents[1] / "builtin"

_KINDS_BY_TASK = {"accent": "classifier", "asr": "recogniser", "whisper": "whisper"}
_CORPUS_WARNINGS = {
    "synthetic": "synthetic speech, and is not suitable for real speakers",
    "one_passage": "readings of one passage, and is less accurate on other text",
}


def resolve_model_path(name: str | os.PathLike[str]) -> Path:
    """Return the packaged directory of a name like `builtin:regional`, or any other path as is."""
    text = os.fspath(name)
    if not text.startswith(BUILTIN_PREFIX):
        return Path(text)
    directories_by_name = {
        BUILTIN_PREFIX + path.parent.name: path.parent
        for path in sorted(BUILTIN_MODELS_DIRECTORY.glob("*/model.json"))
    }
    if text in directories_by_name:
        return directories_by_name[text]
    if os.path.lexists(text):
        return Path(text)
    raise PyaccentError(
        f"{text} is not a built-in model. Give {' or '.join(directories_by_name)}, or a directory."
    )


def write_description(directory: Path, description: dict[str, Any]) -> None:
    """Finish the model in `directory`: write model.json, with its `kind` and its `files`.

    A part that was not a step's output was copied whole. Its logs and nested outputs, which name
    local paths and speakers, are removed first.
    """
    for path in sorted(directory.rglob("*")):
        if path.is_dir() and (path.name == "log" or (path / "step.json").exists()):
            shutil.rmtree(path)
    kind = _KINDS_BY_TASK[description["task"]]
    manifest = build_manifest(directory)
    write_json(directory / "model.json", {"kind": kind, **description, "files": manifest})


def read_task(directory: Path) -> str | None:
    """Return the `task` of the model in `directory`, or None if it has no model.json."""
    if not (directory / "model.json").is_file():
        return None
    description = read_json(directory / "model.json")
    return description.get("task") if isinstance(description, dict) else None


def read_description(directory: Path, task: str, format_version: int) -> dict[str, Any]:
    """Return the model.json of `directory`, after verifying the checksums of the model's files.

    Raise PyaccentError unless the model is for `task` (`accent`, `asr` or `whisper`) and its format
    version is at most `format_version`. Log a warning if its corpus or licence limits its use.
    """
    if not (directory / "model.json").is_file():
        alternative = ", or a directory that pyaccent train made" if task == "accent" else ""
        raise PyaccentError(
            f"{directory} is not a model: it has no model.json. Give exp/{task}_model{alternative}."
        )
    description = read_json(directory / "model.json")
    version = description.get("format_version") if isinstance(description, dict) else None
    if version is not None and description.get("task", task) != task:
        raise PyaccentError(
            f"{directory} is a model of another kind. Give one like exp/{task}_model."
        )
    if version is None:
        raise PyaccentError(
            f"{directory / 'model.json'}: missing key 'format_version'. Export the model again."
        )
    if version not in range(1, format_version + 1):
        raise PyaccentError(
            f"{directory} has format version {version}, and pyaccent {VERSION} reads up to "
            f"{format_version}. Upgrade pyaccent."
        )
    if "files" in description:
        verify_manifest(directory, description["files"])
    for corpus_property, warning in _CORPUS_WARNINGS.items():
        if description.get("corpus", {}).get(corpus_property):
            logger.warning("%s was trained on %s.", directory, warning)
    if description.get("non_commercial"):
        logger.warning(
            "%s is licensed under %s, for non-commercial use only. See its README.md.",
            directory,
            description.get("licence"),
        )
    return description

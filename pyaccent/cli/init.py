"""The `pyaccent init` command: copies the installed recipe into a directory, or upgrades a copy."""

from __future__ import annotations

import hashlib
import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.extras import get_recipe_directory
from pyaccent.io.atomic import open_atomic_file, write_text
from pyaccent.io.text import read_text
from pyaccent.log import logger

# In sha256sum's format, with a line for every version of every file that init has written there.
_MANIFEST_FILE = ".pyaccent-init"
_RECIPE_GLOBS = (
    "run.sh",
    "cmd.sh",
    "path.sh",
    "benchmarks/README.md",  # the pages of docs/ link to it
    "conf/*",
    "docs/*.md",
    "local/*",
    "local/tuning/*",
    "steps/*",
    "utils/*",
    "requirements/runtime.txt",
)
_CHECKOUT_ONLY_FILES = {"utils/lock.sh"}

# utils/setup.sh installs into .packages the dependencies that this installation lacks.
_WRAPPER_TEMPLATE = """\
#!/usr/bin/env bash
# pyaccent init wrote this, so that the recipe uses the installation that laid it out.
PYTHONPATH=$(dirname "$(readlink -f "$0")")/../.packages${{PYTHONPATH:+:$PYTHONPATH}} exec {} "$@"
"""


def init(
    directory: Annotated[Path, "new or empty directory, or one from an earlier pyaccent init"],
) -> None:
    """Copy the Kaldi-style recipe into a directory, where you can run and edit it.

    The directory gets run.sh, cmd.sh, path.sh, conf/, local/, steps/, utils/ and docs/. The
    scripts use this installation of pyaccent, so they need no source checkout.

    After upgrading pyaccent, run the same command to update the copy. Files that you have not
    edited are replaced. An edited file is kept, and any new version is written as NAME.new.

    Example:
      pyaccent init my_recipe
      cd my_recipe && ./run.sh
    """
    manifest_path = directory / _MANIFEST_FILE
    is_unmanaged = directory.exists() and not manifest_path.exists()
    if is_unmanaged and (directory.is_file() or os.listdir(directory)):
        raise PyaccentError(
            f"{directory} exists and pyaccent init did not make it. Name a new or empty directory."
        )
    old_entries = set(read_text(manifest_path).splitlines()) if manifest_path.exists() else set()
    contents_by_name = _collect_recipe_files()
    directory.mkdir(parents=True, exist_ok=True)
    manifest_path.touch()  # from here on, a run that is killed can be repeated
    entries = old_entries | {
        _format_manifest_entry(name, content) for name, content in contents_by_name.items()
    }

    edited_names = [name for name in contents_by_name if _is_edited(directory, name, entries)]
    for name, content in contents_by_name.items():
        if name not in edited_names:
            _write_recipe_file(directory / name, content)
        elif _format_manifest_entry(name, content) not in old_entries:
            _write_recipe_file(directory / f"{name}.new", content)
            logger.warning("%s has a new version. Merge %s.new into it.", directory / name, name)

    obsolete_names = {entry.partition("  ")[2] for entry in old_entries} - contents_by_name.keys()
    for name in obsolete_names:
        path = directory / name
        is_inside_recipe = path.resolve().is_relative_to(directory.resolve())
        if is_inside_recipe and not _is_edited(directory, name, entries):
            path.unlink(missing_ok=True)

    write_text(manifest_path, "".join(f"{entry}\n" for entry in sorted(entries)))
    if edited_names:
        logger.info("Kept what you edited: %s.", format_truncated_list(edited_names))
    logger.info("The recipe is ready. Try: cd %s && ./run.sh", shlex.quote(str(directory)))


def _collect_recipe_files() -> dict[str, bytes]:
    """Return the contents of the recipe's files and of the wrappers in .bin/, by relative path."""
    source_dir = get_recipe_directory()
    contents_by_name = {}
    for pattern in _RECIPE_GLOBS:
        for path in sorted(source_dir.glob(pattern)):
            name = str(path.relative_to(source_dir))
            if path.is_file() and name not in _CHECKOUT_ONLY_FILES:
                contents_by_name[name] = path.read_bytes()
    for program, arguments in {"python": [], "pyaccent": ["-P", "-m", "pyaccent"]}.items():
        command = shlex.join([sys.executable, *arguments])
        contents_by_name[f".bin/{program}"] = os.fsencode(_WRAPPER_TEMPLATE.format(command))
    return contents_by_name


def _format_manifest_entry(name: str, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()}  {name}"


def _is_edited(directory: Path, name: str, manifest_entries: set[str]) -> bool:
    """Return whether file `name` is a symbolic link, or matches no version in the manifest."""
    path = directory / name
    if path.is_symlink():
        return True
    return path.exists() and _format_manifest_entry(name, path.read_bytes()) not in manifest_entries


def _write_recipe_file(path: Path, content: bytes) -> None:
    """Write `path` atomically. A script becomes executable for everyone who can read it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open_atomic_file(path) as stream:
        stream.write(content)
    if content.startswith(b"#!"):
        mode = path.stat().st_mode
        execute_bits = (mode & 0o444) >> 2
        path.chmod(mode | execute_bits)

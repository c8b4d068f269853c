"""Repair a data directory in place, like Kaldi's utils/fix_data_dir.sh."""

from __future__ import annotations

import itertools
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pyaccent.data.directory import DataDir, Table, get_key_kind, load_tables
from pyaccent.data.validation import (
    find_incomplete_utterances,
    find_malformed_values,
    find_mistyped_keys,
    find_speaker_order_conflict,
    find_unreadable_utterances,
    find_unused_keys,
    format_problem_list,
)
from pyaccent.errors import PyaccentError
from pyaccent.io.text import read_text_table
from pyaccent.log import logger
from pyaccent.runtime.jobs import Jobs


def fix_data_dir(
    data_dir: Annotated[Path, "the data directory to repair in place"],
    jobs: Jobs = Jobs(),
    *,
    no_wav: Annotated[bool, "do not decode the audio"] = False,
    utt_extra_files: Annotated[str, "names of more files, keyed by utterance, to filter"] = "",
    spk_extra_files: Annotated[str, "names of more files, keyed by speaker, to filter"] = "",
) -> None:
    """Sort a data directory, and drop utterances that are incomplete or whose audio is unreadable.

    The old files are copied to a new subdirectory of .backup. Accents that cover only some
    utterances move to spk2lang, and genders that cover only some speakers to partial_spk2gender.
    No utterance is dropped for lacking either.
    """
    data, _ = load_tables(data_dir)
    spk2gender = data.get_table("spk2gender")
    for speaker, gender in spk2gender.items():
        if gender.lower() in ("m", "f", "male", "female"):
            spk2gender[speaker] = gender[0].lower()
    malformed = [*find_malformed_values(data), *find_mistyped_keys(data)]
    if malformed:
        raise PyaccentError(f"{data_dir} was not modified.\n{format_problem_list(malformed)}")

    drop_reasons = find_incomplete_utterances(data.drop_tables(["utt2lang"]))
    fixed = data.select_utterances(data.utt2spk.keys() - drop_reasons.keys())
    if "wav.scp" in data.tables and not no_wav:
        drop_reasons |= find_unreadable_utterances(fixed, jobs)
        fixed = data.select_utterances(data.utt2spk.keys() - drop_reasons.keys())
    if not fixed.utt2spk:
        raise PyaccentError(
            f"no utterance would remain, so {data_dir} was not modified.\n"
            + format_problem_list(drop_reasons.values())
        )
    if "utt2lang" in fixed.tables:
        fixed = fixed.replace_accents(fixed.get_accents())

    kept_keys = fixed.collect_keys(fixed.utt2spk)
    extra_tables = _read_extra_tables(data_dir, utt_extra_files, kept_keys["utterance"])
    extra_tables |= _read_extra_tables(data_dir, spk_extra_files, kept_keys["speaker"])
    backup_directory = _copy_files_to_backup(data_dir, [*data.locations, *extra_tables])
    _replace_table_files(data, replace(fixed, tables=fixed.tables | extra_tables))
    for message in [*find_unused_keys(data), *drop_reasons.values()]:
        logger.warning("dropped: %s", message)
    logger.info(
        "Kept %d of %d utterances. The old files are in %s.",
        len(fixed.utt2spk),
        len(data.utt2spk),
        backup_directory,
    )
    # The line numbers are those of the old files, so the message must not cite them.
    if conflict := find_speaker_order_conflict(replace(fixed, locations={})):
        raise PyaccentError(conflict)


def _read_extra_tables(data_dir: Path, names: str, keys: set[str]) -> dict[str, Table]:
    """Return the entries for `keys` in each file of the space-separated `names`.

    As in Kaldi, a name that is not a file of `data_dir` is skipped.
    """
    tables = {}
    for path in data_dir.iterdir():
        if path.name in names.split() and not get_key_kind(path.name):
            table = read_text_table(path)
            tables[path.name] = {key: table[key] for key in sorted(keys & table.keys())}
    return tables


def _copy_files_to_backup(data_dir: Path, names: list[str]) -> Path:
    """Copy the files `names` to the first unused .backup/N, and return that directory."""
    candidates = (data_dir / ".backup" / str(number) for number in itertools.count(1))
    backup_directory = next(path for path in candidates if not path.exists())
    backup_directory.mkdir(parents=True)
    for name in names:
        shutil.copy2(data_dir / name, backup_directory)
    return backup_directory


def _replace_table_files(original: DataDir, fixed: DataDir) -> None:
    """Replace the table files of `original` with those of `fixed`. The JSON files are unchanged."""
    # A file may be a symbolic link into a corpus, so it is replaced and not overwritten.
    with tempfile.TemporaryDirectory(prefix=".", dir=original.path) as staging:
        replace(fixed, metadata={}).write(Path(staging))
        new_paths = sorted(Path(staging).iterdir())
        for path in new_paths:
            path.replace(original.path / path.name)
    for name in original.locations.keys() - {path.name for path in new_paths}:
        (original.path / name).unlink()

"""Check a data directory, like Kaldi's utils/validate_data_dir.sh."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pyaccent.data.directory import load_tables
from pyaccent.data.validation import (
    find_control_characters,
    find_incomplete_utterances,
    find_kaldi_incompatibilities,
    find_malformed_values,
    find_mistyped_keys,
    find_unreadable_utterances,
    find_unused_keys,
    format_fix_command,
    format_problem_list,
)
from pyaccent.errors import PyaccentError
from pyaccent.log import logger
from pyaccent.runtime.jobs import Jobs


def validate_data_dir(
    data_dir: Annotated[Path, "the data directory to check"],
    jobs: Jobs = Jobs(),
    *,
    no_wav: Annotated[bool, "do not decode the audio"] = False,
    no_feats: Annotated[bool, "do not check feats.scp"] = False,
    no_text: Annotated[bool, "do not check text"] = False,
    non_print: Annotated[bool, "allow non-printable characters in text"] = False,
    no_spk_sort: Annotated[bool, "do not require utt2spk to be sorted by speaker too"] = False,
) -> None:
    """Check that both pyaccent and Kaldi can use a data directory, and that its audio decodes."""
    data, duplicates = load_tables(data_dir)
    if no_feats:
        data = data.drop_tables(["feats.scp"])
    if no_text:
        data = data.drop_tables(["text"])
    malformed = list(find_malformed_values(data))
    problems = [
        *duplicates,
        *malformed,
        *find_mistyped_keys(data),
        *find_kaldi_incompatibilities(data, check_speaker_order=not no_spk_sort),
        *([] if non_print else find_control_characters(data)),
        *find_unused_keys(data),
        *find_incomplete_utterances(data).values(),
    ]
    if not data.utt2spk:
        problems.append(f"{data_dir} lists no utterances.")
    if "wav.scp" in data.tables and not no_wav and not malformed:
        without_audio = find_incomplete_utterances(data, ("segments", "wav.scp"))
        with_audio = data.select_utterances(data.utt2spk.keys() - without_audio.keys())
        problems += find_unreadable_utterances(with_audio, jobs).values()
    if problems:
        raise PyaccentError(
            f"{data_dir} is not valid.\n{format_problem_list(problems)}\nCorrect these, or sort "
            f"the files and drop unusable utterances with: {format_fix_command(data_dir)}"
        )
    speaker_count = len(set(data.utt2spk.values()))
    logger.info(
        "%s is valid: %d utterances, %d speakers.", data_dir, len(data.utt2spk), speaker_count
    )

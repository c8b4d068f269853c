"""Audit a corpus for duplicate audio, small accents and channel confounds."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pyaccent.accent.audit import (
    audit_utterances,
    detect_channel_confound,
    estimate_speech_margin_offset,
    find_duplicates,
    format_duplicates,
)
from pyaccent.accent.result_files import AUDIT_FILE
from pyaccent.data.directory import DataDir
from pyaccent.data.validation import read_data_dir
from pyaccent.errors import format_truncated_list
from pyaccent.io.text import write_json, write_text_table
from pyaccent.log import logger
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step

_MIN_RECOMMENDED_SPEAKERS = 10  # per accent
_MAX_MARGIN_RECORDINGS = 200  # whose speech margin is measured


@step
def audit_corpus(
    data_dir: Annotated[Path, "data directory with audio"],
    out_dir: Annotated[Path, "output data directory"],
    jobs: Jobs = Jobs(),
) -> None:
    """Copy a data directory without audio that duplicates another speaker's, and write audit.json.

    audit.json lists the duplicates, the accents with few speakers, and the accuracy of a control
    classifier trained on non-speech frames alone.
    """
    data = read_data_dir(data_dir)
    has_audio = "wav.scp" in data.tables
    audits = audit_utterances(data, jobs, _MAX_MARGIN_RECORDINGS) if has_audio else {}
    duplicates = find_duplicates(data, audits)
    write_text_table(out_dir / "copies", duplicates)
    kept = data.select_utterances(key for key in data.utt2spk if key not in duplicates)
    audits = {key: audit for key, audit in audits.items() if key not in duplicates}

    findings = []
    if not has_audio:
        findings.append("Without audio, the corpus was not checked for duplicates or confounds.")
    if duplicates:
        findings.append(
            f"{format_duplicates(duplicates)} They are left out, lest they be in two sets."
        )
    small_accents = _list_small_accents(kept)
    if small_accents:
        findings.append(
            f"These accents have under {_MIN_RECOMMENDED_SPEAKERS} speakers, too few to learn or "
            f"to measure well: {format_truncated_list(small_accents, 30)}."
        )
    for finding in findings:
        logger.warning("%s", finding)
    has_confound = False
    if has_audio and kept.get_accents():  # a corpus for recognition alone has no accents
        control_finding, has_confound = detect_channel_confound(kept, audits)
        findings.append(control_finding)
    margin_offset = estimate_speech_margin_offset(audits)
    write_json(out_dir / AUDIT_FILE, {"findings": findings, "leniency": margin_offset})

    fingerprints = {key: audits[key].fingerprint if key in audits else "-" for key in kept.utt2spk}
    notes = kept.metadata
    if has_confound and "corpus" in notes:
        notes = notes | {"corpus": notes["corpus"] | {"telltale": True}}
    replace(kept, tables=kept.tables | {"utt2print": fingerprints}, metadata=notes).write(out_dir)


def _list_small_accents(data: DataDir) -> list[str]:
    """Return "ACCENT (SPEAKER COUNT)" for each accent with fewer speakers than recommended."""
    speakers_by_accent: dict[str, set[str]] = {}
    for key, accent in data.get_accents().items():
        speakers_by_accent.setdefault(accent, set()).add(data.utt2spk[key])
    return [
        f"{accent} ({len(speakers)})"
        for accent, speakers in sorted(speakers_by_accent.items())
        if len(speakers) < _MIN_RECOMMENDED_SPEAKERS
    ]

"""Importer for recordings stored as ACCENT/SPEAKER/FILE or ACCENT/FILE."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from pyaccent.corpora.discovery import find_corpus_audio
from pyaccent.corpora.entries import CorpusEntry
from pyaccent.corpora.labels import is_missing_label
from pyaccent.corpora.sidecars import read_sidecar_transcripts
from pyaccent.corpora.spreadsheet import normalise_set_name
from pyaccent.data.ids import get_label_key, merge_spellings
from pyaccent.data.splits import SET_NAMES
from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.log import logger


def read_entries(root: Path) -> list[CorpusEntry]:
    """Return an entry for each recording. Those in a directory such as unknown/ are unlabelled."""
    directory_names = {path: path.relative_to(root).parts[:-1] for path in find_corpus_audio(root)}
    top_level_files = [path.name for path, names in directory_names.items() if not names]
    if top_level_files:
        if len(top_level_files) == len(directory_names):
            raise PyaccentError(
                f"the audio in {root} is not in subdirectories. Store it as ACCENT/SPEAKER/*.wav, "
                "or list it in a CSV with the columns path, accent and speaker."
            )
        logger.warning(
            "%s: not in an accent's directory: %s.", root, format_truncated_list(top_level_files)
        )
    accent_directories = [names[0] for names in directory_names.values() if names]
    _reject_set_directories(root, accent_directories)
    spellings = merge_spellings(accent_directories)
    ambiguous_speakers = _find_ambiguous_speakers(directory_names.values())
    if ambiguous_speakers:
        logger.warning(
            "%s: treated as a different speaker under each accent: %s.",
            root,
            format_truncated_list(sorted(ambiguous_speakers)),
        )
    transcripts = read_sidecar_transcripts(directory_names)
    entries = []
    for path, names in directory_names.items():
        accent = names[0] if names else ""
        speaker = names[1] if len(names) > 1 else ""
        if speaker in ambiguous_speakers:
            speaker = f"{spellings[accent]}/{speaker}"
        label = "" if is_missing_label(accent) else accent
        entries.append(CorpusEntry(str(path), path, label, speaker, transcripts.get(path, "")))
    return entries


def _reject_set_directories(root: Path, directory_names: Iterable[str]) -> None:
    """Raise PyaccentError if several of `directory_names` are names of sets, such as train."""
    names = {name.lower() for name in directory_names}
    set_names = {normalise_set_name(name) for name in names} & set(SET_NAMES)
    if len(set_names) > 1:
        raise PyaccentError(
            f"the subdirectories of {root} ({format_truncated_list(sorted(names))}) are sets, not "
            "accents. Give one "
            "of them as the corpus, or list the audio in a CSV with the columns path, accent, "
            "speaker and set."
        )


def _find_ambiguous_speakers(directory_names: Iterable[tuple[str, ...]]) -> set[str]:
    """Return the speakers that occur under several accents in (accent, speaker, ...) tuples."""
    accents_by_speaker = defaultdict(set)
    for names in directory_names:
        if len(names) > 1:
            accent, speaker = names[:2]
            accents_by_speaker[speaker].add(get_label_key(accent))
    return {speaker for speaker, accents in accents_by_speaker.items() if len(accents) > 1}

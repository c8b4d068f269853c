"""The registry of corpus importers, and `read_corpus`, which returns any corpus as a DataDir.

To add a corpus, write a module like fae.py, with a function that takes the corpus's path and
returns a CorpusEntry for each recording. Then import it here and add a line to IMPORTERS, whose key
becomes a value of --corpus. For `--corpus auto` to find it, also extend `detect_corpus_kind`.
"""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pyaccent.corpora import (
    bn,
    common_voice,
    fae,
    folders,
    kaldi,
    openslr,
    saa,
    speechocean,
    table,
    vctk,
)
from pyaccent.corpora.catalogue import DOWNLOAD_RECORD
from pyaccent.corpora.discovery import find_corpus_audio, find_corpus_files
from pyaccent.corpora.entries import CorpusEntry, build_data_dir
from pyaccent.data.directory import DataDir, is_data_dir
from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.io.atomic import is_pyaccent_output
from pyaccent.log import logger

_MIN_READINGS_OF_ONE_PASSAGE = 10


@dataclass(frozen=True)
class Importer:
    """How to read one kind of corpus, and the defaults that suit it."""

    # Returns an entry for each recording, or a DataDir if recordings have several utterances.
    read: Callable[[Path], list[CorpusEntry] | DataDir]
    min_speakers: int = 1  # the default of --min-speakers
    split_by_recording: bool = False  # keep all speakers of a recording in one set and fold
    is_synthetic: bool = False


# The modules are imported statically, so that a step's code digest covers them.
IMPORTERS = {
    "demo": Importer(table.read_entries, is_synthetic=True),
    "fae": Importer(fae.read_entries),
    "bn": Importer(bn.read_shows, split_by_recording=True),
    # Many of the archive's first languages have too few speakers for train, dev and test.
    "saa": Importer(saa.read_entries, min_speakers=3),
    "folders": Importer(folders.read_entries),
    "table": Importer(table.read_entries),
    "kaldi": Importer(kaldi.read_data_dirs),
    "speechocean": Importer(speechocean.read_entries),
    # Ten speakers put two in each fold.
    "common-voice": Importer(common_voice.read_entries, min_speakers=10),
    "openslr83": Importer(openslr.read_british_isles_entries),
    "openslr70": Importer(openslr.read_nigerian_entries),
    "vctk": Importer(vctk.read_entries, min_speakers=3),
}

if TYPE_CHECKING:
    CorpusKind = str
else:  # the command-line parser takes an option's choices from its Literal type
    CorpusKind = Literal[("auto", *IMPORTERS)]
CorpusKindOption = Annotated[CorpusKind, "the corpus's layout; auto detects it from the files"]


def get_importer(kind: str) -> Importer:
    """Return the importer of `kind`. An unknown kind in a corpus.json is a Kaldi data directory."""
    return IMPORTERS.get(kind, IMPORTERS["kaldi"])


def read_corpus(source: Path, kind: CorpusKind = "auto") -> DataDir:
    """Read the corpus at `source` with the importer `kind`, and describe it in `metadata`.

    `metadata["corpus"]` becomes corpus.json. A data directory's existing corpus.json is kept.
    """
    if not source.exists():
        raise PyaccentError(f"{source} does not exist. Check the corpus's path.")
    if kind == "auto":
        kind = detect_corpus_kind(source)
    elif (source / kind / DOWNLOAD_RECORD).is_file():  # the argument of local/download_corpus.sh
        source /= kind
    importer = IMPORTERS[kind]
    imported = importer.read(source)
    if isinstance(imported, DataDir):
        data = imported
        has_speaker_ids = any(utterance != speaker for utterance, speaker in data.utt2spk.items())
    elif imported:
        data = build_data_dir(imported, source)
        labelled_entries = [entry for entry in imported if entry.accent]
        has_speaker_ids = all(entry.speaker for entry in labelled_entries or imported)
    else:
        raise PyaccentError(
            f"{source} holds no recordings in the layout '{kind}'. Check the path and --corpus."
        )
    corpus_metadata = {
        "kind": kind,
        "name": Path(os.path.abspath(source)).name,
        "speakers_verified": has_speaker_ids,
        "synthetic": importer.is_synthetic,
    }
    if _has_one_passage(data):
        corpus_metadata["one_passage"] = True
    data = replace(data, metadata={"corpus": corpus_metadata} | data.metadata)
    _report_unlabelled_utterances(data)
    if not data.metadata["corpus"].get("speakers_verified", has_speaker_ids):
        logger.warning(
            "%s has no speaker ids. One person may be in both training and test, so its results "
            "are marked as unverified.",
            source,
        )
    return data


def _has_one_passage(data: DataDir) -> bool:
    """Return whether most utterances have the same transcript, ignoring case and spacing."""
    transcripts = data.get_table("partial_text") | data.get_table("text")
    text_counts = Counter(" ".join(text.lower().split()) for text in transcripts.values())
    total = text_counts.total()
    return total >= _MIN_READINGS_OF_ONE_PASSAGE and max(text_counts.values()) > total / 2


def _report_unlabelled_utterances(data: DataDir) -> None:
    accents = data.get_accents()
    if not accents:
        return
    unlabelled = [utterance for utterance in data.utt2spk if utterance not in accents]
    if unlabelled:
        # Only the utterances that the message lists need their locations.
        locations = [data.format_location("utt2spk", utterance) for utterance in unlabelled[:3]]
        logger.warning(
            "%d unlabelled, with no accent: %s.",
            len(unlabelled),
            format_truncated_list(locations + unlabelled[3:], 3),
        )


def detect_corpus_kind(source: Path) -> CorpusKind:
    """Return the key of IMPORTERS that suits the files at `source`. The first match wins."""
    if source.is_file():
        return "table"
    train_directory = source / "train"
    has_audio_directory = (source / "audio").is_dir() and not is_data_dir(train_directory)
    if (train_directory / "text").exists() and (has_audio_directory or (source / "WAVE").is_dir()):
        return "speechocean"
    # With `--work-dir` set to the corpus directory, train/ is pyaccent's own output.
    if is_data_dir(source) or (
        is_data_dir(train_directory) and not is_pyaccent_output(train_directory)
    ):
        return "kaldi"
    if (source / saa.SPEAKER_TABLE).exists():
        return "saa"
    if (source / vctk.SPEAKER_TABLE).exists() and vctk.find_audio_directory(source):
        return "vctk"
    if common_voice.is_english_release(source):
        return "common-voice"
    if (source / table.COMMON_VOICE_TABLE).exists():
        return "table"
    audio_paths = find_corpus_audio(source)
    fae_call_count = sum(bool(fae.parse_accent(path)) for path in audio_paths)
    if 2 * fae_call_count > len(audio_paths):
        return "fae"
    if openslr_kind := openslr.detect_corpus_kind(audio_paths, source):
        return openslr_kind
    try:
        if table.find_corpus_table(source):
            return "table"
        if not audio_paths and is_data_dir(train_directory):
            return "kaldi"
        table.reject_nested_tables(source, find_corpus_files(source))
    except PyaccentError as error:
        raise PyaccentError(
            f"{error}\nTo choose a table, give its path as the corpus. To take the accents from "
            "the names of the subdirectories instead, give --corpus folders."
        ) from None
    return "folders"

"""Pair a corpus's recordings with their transcripts, and align each recording."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from pyaccent.corpora.discovery import find_corpus_audio
from pyaccent.corpora.sidecars import find_sidecar_paths
from pyaccent.corpora.spreadsheet import read_spreadsheet
from pyaccent.corpora.table import (
    PATH_HEADINGS,
    TEXT_HEADINGS,
    find_corpus_table,
    resolve_audio_path,
)
from pyaccent.corpora.transcript_files import read_transcript_file
from pyaccent.data.recordings import UtteranceSegment, list_recordings
from pyaccent.data.validation import read_data_dir
from pyaccent.errors import PyaccentError, add_error_context
from pyaccent.inference.aligner import Aligner
from pyaccent.inference.alignment import Alignment, join_alignments
from pyaccent.inference.inputs import InputSet, InputUtterance
from pyaccent.io.audio_signal import AudioSignal


@dataclass(frozen=True)
class TranscribedSegment:
    """The text of a whole recording, or of one line of a data directory's `segments`."""

    text: str
    segment: UtteranceSegment = UtteranceSegment()
    speaker: str = ""
    location: str = field(default="", repr=False)  # for error messages


@dataclass
class AlignmentCorpus:
    inputs: InputSet = field(default_factory=InputSet)  # an utterance for each whole recording
    segments: dict[str, list[TranscribedSegment]] = field(default_factory=dict)  # by its name


def read_alignment_corpus(source: Path) -> AlignmentCorpus:
    """Read a data directory, a table, or a directory with transcripts beside its recordings.

    A recording whose transcript is missing or unreadable becomes one of `inputs.errors`.
    """
    if not source.exists():
        raise PyaccentError(f"{source} does not exist. Check the corpus's path.")
    if not source.is_dir():
        return _read_table(source)
    if (source / "wav.scp").exists():
        return _read_data_dir(source)
    audio_paths = find_corpus_audio(source)
    try:
        if table_path := find_corpus_table(source):
            return _read_table(table_path)
    except PyaccentError:  # an unrelated table does not matter if there are transcript files
        if not find_sidecar_paths(audio_paths):
            raise
    if not audio_paths:
        raise PyaccentError(f"{source} holds no audio files, table or wav.scp. Check the path.")
    return _pair_files(dict.fromkeys(audio_paths, ""), source)


def _read_table(table_path: Path) -> AlignmentCorpus:
    texts: dict[Path, str] = {}
    errors = []
    rows = read_spreadsheet(table_path, {"path": PATH_HEADINGS}, {"text": TEXT_HEADINGS})
    for location, row in rows:
        path = resolve_audio_path(table_path.parent, row["path"])
        if not os.path.isfile(path):
            problem = f"there is no file {path}. Paths start from the table's directory."
        elif texts.setdefault(path, row["text"]) != row["text"]:
            problem = f"an earlier row gives {path} another text. Remove one of the rows."
        else:
            continue
        errors.append(PyaccentError(f"{location}: {problem}"))
    if not texts and not errors:
        raise PyaccentError(f"{table_path} lists no recordings. Add a row for each.")
    corpus = _pair_files(texts, table_path.parent)
    corpus.inputs.errors += errors
    corpus.inputs.source_files.append(str(table_path))
    return corpus


def _pair_files(texts: Mapping[Path, str], root: Path) -> AlignmentCorpus:
    """Return the audio files of `texts`. An empty text is read from the file's transcript."""
    corpus = AlignmentCorpus()
    sidecar_paths = find_sidecar_paths(path for path, text in texts.items() if not text)
    if texts and not (sidecar_paths or any(texts.values())):
        raise PyaccentError(
            f"no recording in {root} has a transcript. Put a .txt, .lab, .srt, .vtt or .TextGrid "
            "file of the same name beside each, or give a table with the columns path and text."
        )
    for path, text in texts.items():
        try:
            for sidecar_path in sidecar_paths.get(path, ()):
                corpus.inputs.source_files.append(str(sidecar_path))
                if text := read_transcript_file(sidecar_path):
                    break
            if not text:
                raise PyaccentError(f"{path} has no transcript. Write it in {path.stem}.txt.")
        except PyaccentError as error:
            corpus.inputs.errors.append(error)
            continue
        is_below_root = Path(os.path.abspath(path)).is_relative_to(os.path.abspath(root))
        tree_root = root if is_below_root else path.parent
        corpus.inputs.utterances.append(InputUtterance.from_file(str(path), str(tree_root)))
        corpus.segments[str(path)] = [TranscribedSegment(text)]
    return corpus


def _read_data_dir(directory: Path) -> AlignmentCorpus:
    data = read_data_dir(directory)
    texts = data.get_table("partial_text") | data.get_table("text")
    if not texts:
        raise PyaccentError(f"{directory} has no transcripts. Put them in its file `text`.")
    corpus = AlignmentCorpus()
    for recording in list_recordings(data):
        segments = []
        for key, (location, segment) in recording.segments.items():
            if texts.get(key):
                segments.append(TranscribedSegment(texts[key], segment, data.utt2spk[key], key))
            else:
                message = f"{location} has no transcript. Add one to {directory / 'text'}."
                corpus.inputs.errors.append(PyaccentError(message))
        if segments:
            name = data.get_recording_id(segments[0].location)
            whole = replace(
                recording, segments={name: (recording.error_context, UtteranceSegment())}
            )
            corpus.inputs.utterances.append(InputUtterance(name, whole, os.path.abspath(directory)))
            corpus.segments[name] = segments
    return corpus


def align_segments(
    aligner: Aligner,
    audio: AudioSignal,
    segments: Sequence[TranscribedSegment],
    channel: int | None,
    threads: int,
) -> dict[str, Alignment]:
    """Return each speaker's alignment of the recording `audio`, with times from its start.

    Raise PyaccentError if no speaker's text matches the audio.
    """
    parts_by_speaker = defaultdict(list)
    for item in sorted(segments, key=lambda item: item.segment.start):
        if item.segment == UtteranceSegment():
            alignment = aligner.align(audio, item.text, channel, threads)
        elif aligner.lang.normalise_transcript(item.text):  # a segment may have only noise marks
            with add_error_context(item.location):
                segment_channel = channel if item.segment.channel is None else None
                segment_audio = item.segment.extract_audio(audio)
                alignment = aligner.align(segment_audio, item.text, segment_channel, threads)
        else:
            continue
        parts_by_speaker[item.speaker].append((item.segment.start, alignment))
    alignments = {
        speaker: join_alignments(parts, audio.seconds)
        for speaker, parts in parts_by_speaker.items()
    }
    if not alignments:
        raise PyaccentError("no segment's text has words. Give the transcripts of the audio.")
    max(alignments.values(), key=lambda alignment: alignment.is_match).require_match()
    return alignments

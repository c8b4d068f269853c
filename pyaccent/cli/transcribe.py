"""The `pyaccent transcribe` command: speakers, accents and words, with a recogniser or Whisper."""

from __future__ import annotations

import re
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

from pyaccent.cli.answers import AudioInputs, ChannelIndex, SpeakerCount, open_json_array
from pyaccent.cli.batch import BatchCommand, BatchOptions, format_count, run_batch
from pyaccent.errors import PyaccentError, UsageError, format_truncated_list
from pyaccent.inference.batch import AudioProcessor
from pyaccent.inference.inputs import InputUtterance, expand_inputs
from pyaccent.inference.output_tree import describe_model
from pyaccent.inference.transcriber import (
    AccentBy,
    Transcriber,
    TranscriptionOptions,
    is_whisper_model,
)
from pyaccent.inference.transcript import Transcript
from pyaccent.inference.transcript_formats import (
    TranscriptFormat,
    format_channel_name,
    format_transcripts,
    list_text_turns,
    make_json_row,
)
from pyaccent.io.text import format_tsv_row, read_text
from pyaccent.log import logger

_SINGLE_RECORDING_FORMATS = ("srt", "vtt", "textgrid")
_IRREGULAR_SUFFIXES = {"text": ".txt", "textgrid": ".TextGrid"}


def transcribe(
    model: Annotated[
        str,
        "recogniser exported by run.sh, such as exp/asr_model, or a Whisper model's Hugging Face "
        "id or directory",
    ],
    inputs: AudioInputs,
    *,
    format: Annotated[TranscriptFormat, "output format"] = "text",
    accent_model: Annotated[
        str, "classifier that labels each speaker's accent, such as builtin:regional"
    ] = "",
    accent_by: Annotated[
        AccentBy, "identify the accent per speaker, or once per recording (show)"
    ] = "speaker",
    num_speakers: SpeakerCount = None,
    speaker_labels: Annotated[
        bool | None,
        "name the speakers in text and subtitles; default: with --accent-model, or if a "
        "recording has several",
    ] = None,
    hotwords: Annotated[
        Path | None, "with Whisper only: a file of names or terms to favour, one per line"
    ] = None,
    beam_size: Annotated[
        int | None, "with Whisper only: the width of the beam search; default: greedy search"
    ] = None,
    channel: ChannelIndex = None,
    partitioner: Annotated[
        Path | None,
        "with Whisper only: a pyaccent model whose speaker diarisation to use, such as "
        "exp/asr_model; default: the built-in one",
    ] = None,
    batch_options: BatchOptions,
) -> int:
    """Transcribe recordings of any length: who spoke, in which accent, and what they said.

    A model from run.sh runs speaker diarisation, identifies each speaker's accent, adapts that
    accent's acoustic model to the speaker, and decodes. A Whisper model needs no training.

    Output formats:
      text       a line per recording: its name, a tab and its words, with [speaker] labels if it
                 has several speakers; in --output-dir, a line per speaker turn
      ctm        a line per word: file stem, channel, start, duration, word and confidence
      json       segments, each with its speaker, gender, accent and timed words
      jsonl      the same, with a line per recording
      srt, vtt   subtitles; several recordings need --output-dir
      textgrid   Praat tiers of speakers and words; several recordings need --output-dir
      rttm       a line per speaker turn

    Channels with different speech are transcribed separately, as RECORDING#CHANNEL. An unreadable
    file is reported on standard error, the others are still transcribed, and the exit status is 1.

    Examples:
      pyaccent transcribe exp/asr_model show.mp3 recordings/
      pyaccent transcribe --accent-model builtin:regional --format srt --output-dir subtitles \\
        openai/whisper-small calls/
    """
    options = TranscriptionOptions(
        accent_by, num_speakers, beam_size, _read_hotwords(hotwords) if hotwords else ()
    )
    if speaker_labels is None and accent_model:
        speaker_labels = True
    command = _TranscribeCommand(
        model, partitioner, accent_model, options, channel, format, speaker_labels
    )
    input_set = expand_inputs(inputs)
    input_set.source_files += [str(hotwords)] if hotwords else []
    is_printing = not batch_options.output_dir
    if is_printing and format in _SINGLE_RECORDING_FORMATS and len(input_set.utterances) > 1:
        raise UsageError(
            f"--format {format} describes one recording, and the inputs have "
            f"{len(input_set.utterances)}. Give --output-dir DIR, for a file for each."
        )
    nist_ids = input_set.get_nist_ids()
    summary = _RunSummary()

    with open_json_array(is_printing and format == "json") as print_json_row:

        def handle_result(utterance: InputUtterance, transcripts: list[Transcript]) -> None:
            summary.add_recording(utterance.name, transcripts)
            if not is_printing:
                return
            if format == "json":
                for transcript in transcripts:
                    print_json_row(make_json_row(transcript, utterance.name))
            elif format == "text":
                for transcript in transcripts:
                    print(_format_text_row(transcript, utterance.name, speaker_labels), flush=True)
            else:
                text = format_transcripts(
                    transcripts, format, utterance.name, nist_ids[utterance], speaker_labels
                )
                print(text, end="", flush=True)

        status = run_batch(command, input_set, batch_options, handle_result)
    summary.log_summary()
    return status


def _format_text_row(transcript: Transcript, name: str, speaker_labels: bool | None) -> str:
    """Return the recording's name and its words as two TSV cells, however many speakers it has."""
    if speaker_labels is None:
        speaker_labels = len(transcript.speakers) > 1
    words = " ".join(text for _, _, text in list_text_turns(transcript, speaker_labels))
    return format_tsv_row([format_channel_name(name, transcript.channel), words])


def _read_hotwords(path: Path) -> tuple[str, ...]:
    """Return the distinct lines of `path`, without blank lines and `# ` comments."""
    hotwords = []
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        hotword = unicodedata.normalize("NFC", " ".join(line.split()))
        if re.search(r"[\x00-\x1f\x7f]", hotword):
            raise PyaccentError(
                f"{path}:{line_number}: the line has a control character. Save the file as plain "
                "UTF-8 text, with a word or phrase on each line."
            )
        if hotword and not re.match(r"#( |$)", hotword):
            hotwords.append(hotword)
    if not hotwords:
        raise PyaccentError(f"{path} has no hotwords. Put a word or phrase on each line.")
    return tuple(dict.fromkeys(hotwords))


@dataclass
class _RunSummary:
    """The audio that a run transcribed. Each transcribed channel adds its duration."""

    recording_count: int = 0
    seconds: float = 0.0
    skipped_seconds: float = 0.0
    names_without_words: list[str] = field(default_factory=list)

    def add_recording(self, name: str, transcripts: list[Transcript]) -> None:
        if not any(transcript.speakers for transcript in transcripts):
            self.names_without_words.append(name)
        self.recording_count += 1
        self.seconds += sum(transcript.seconds for transcript in transcripts)
        self.skipped_seconds += sum(transcript.skipped_seconds for transcript in transcripts)

    def log_summary(self) -> None:
        if self.names_without_words:
            logger.info("No words in %s.", format_truncated_list(self.names_without_words))
        if self.recording_count:
            logger.info(
                "Transcribed %s; skipped %.1f s of %.1f s (%.0f%%) as non-speech.",
                format_count(self.recording_count, "recording"),
                self.skipped_seconds,
                self.seconds,
                100 * self.skipped_seconds / (self.seconds or 1),
            )


@dataclass(frozen=True)
class _TranscribeCommand(BatchCommand[list[Transcript]]):
    progress_label = "Transcribing"

    model: str
    partitioner: Path | None
    accent_model: str
    options: TranscriptionOptions
    channel: int | None
    file_format: TranscriptFormat
    speaker_labels: bool | None

    def load_processor(self) -> AudioProcessor[list[Transcript]]:
        transcriber = _load_transcriber(self.model, self.partitioner)
        return transcriber.make_processor(self.options, self.channel, self.accent_model or None)

    def get_suffix(self) -> str:
        return _IRREGULAR_SUFFIXES.get(self.file_format, f".{self.file_format}")

    def format_file(self, utterance: InputUtterance, result: list[Transcript]) -> str:
        return format_transcripts(
            result, self.file_format, utterance.name, utterance.nist_id, self.speaker_labels
        )

    def describe_settings(self) -> object:
        models = map(describe_model, [self.model, self.partitioner, self.accent_model or None])
        return *models, vars(self.options), self.channel, self.speaker_labels


def _load_transcriber(model: str, partitioner: Path | None) -> Transcriber:
    """Load `model`, importing only the kind of recogniser that it needs."""
    if is_whisper_model(model):
        from pyaccent.inference.whisper import WhisperModel

        return WhisperModel(model, partitioner)
    if partitioner:
        raise UsageError(
            f"--partitioner is only for Whisper: {model} has a partitioner of its own. Omit it."
        )
    from pyaccent.inference.recogniser import AsrModel

    return AsrModel.read(model)

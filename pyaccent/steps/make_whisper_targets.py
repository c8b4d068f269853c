"""Write the training targets of Whisper's adaptation."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pyaccent.adaptation.batches import MAX_TARGET_TOKENS
from pyaccent.adaptation.corpus import sum_target_seconds, write_targets
from pyaccent.adaptation.targets import (
    MAX_TARGET_SECONDS,
    TimedTarget,
    has_written_style,
    restyle_words,
    split_long_target,
    split_transcript,
)
from pyaccent.data.validation import read_data_dir
from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.frontend.channels import find_speech_channels
from pyaccent.inference.batch import (
    AudioProcessor,
    OpenUtterance,
    make_progress,
    process_shards,
    split_into_shards,
)
from pyaccent.inference.diariser import STEREO_TOLERANCE_DB
from pyaccent.inference.inputs import list_data_utterances
from pyaccent.inference.transcriber import TranscriptionOptions
from pyaccent.inference.whisper import WhisperModel
from pyaccent.inference.whisper_candidates import MODEL_DIRECTORY
from pyaccent.log import logger
from pyaccent.neural.whisper_config import encode_text, read_tokenizer
from pyaccent.neural.whisper_timing import TimedWord
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step

_MIN_TARGET_SECONDS = 0.2
_MAX_TOKENS_PER_SECOND = 20  # far above any speaking rate
_MAX_UNUSABLE_FRACTION = 0.5  # of the utterances


@step
def make_whisper_targets(
    base_dir: Annotated[Path, "output of steps/prepare_whisper_model.sh"],
    data_dir: Annotated[Path, "training data directory, with audio and transcripts"],
    out_dir: Annotated[Path, "output directory, for targets.tsv"],
    jobs: Jobs = Jobs(),
) -> None:
    """Give transcripts the base model's capitals and punctuation, and cut long utterances.

    The base model transcribes only the utterances that lack those, or are over 29 s long.
    """
    data = read_data_dir(data_dir)
    if "text" not in data.tables:
        raise PyaccentError(f"{data_dir} has no transcripts. Add the file `text`.")
    references = {key: split_transcript(text) for key, text in data.tables["text"].items()}
    model = WhisperModel(str(base_dir / MODEL_DIRECTORY))
    tokenizer = read_tokenizer(base_dir / MODEL_DIRECTORY)
    transcriber = model.make_processor(TranscriptionOptions())

    def is_trainable(target: TimedTarget) -> bool:
        seconds = target.end - target.start
        max_token_count = min(MAX_TARGET_TOKENS, _MAX_TOKENS_PER_SECOND * seconds)
        token_count = len(encode_text(tokenizer, target.text))
        return (
            bool(target.text) and seconds >= _MIN_TARGET_SECONDS and token_count <= max_token_count
        )

    def make_targets(
        batch: Sequence[OpenUtterance], threads: int
    ) -> list[tuple[int, list[TimedTarget]]]:
        channels = {}
        for utterance, audio in batch:
            channels[utterance], *others = find_speech_channels(audio, STEREO_TOLERANCE_DB)
            if others:
                raise PyaccentError(
                    "its channels carry different speech. Give each channel its own transcript."
                )
        pending = [
            item
            for item in batch
            if item.audio.seconds > MAX_TARGET_SECONDS
            or not has_written_style(references[item.utterance.name])
        ]
        hypotheses = {
            item.utterance: [
                TimedWord(word.text, word.start, word.end, word.confidence)
                for word in transcript.words
            ]
            for item, (transcript,) in zip(
                pending, transcriber.process_batch(pending, threads), strict=True
            )
        }
        results = []
        for utterance, audio in batch:
            targets = _make_targets(
                references[utterance.name], hypotheses.get(utterance, []), audio.seconds
            )
            results.append((channels[utterance], [*filter(is_trainable, targets)]))
        return results

    processor = AudioProcessor(make_targets, model.rate, model.batch_size)
    utterances = list_data_utterances(data)
    shards = split_into_shards(processor, utterances)
    table = {}
    problems = []
    with make_progress("Preparing transcripts", shards) as progress:
        for utterance, outcome in process_shards(processor, shards, jobs.nj, progress):
            if isinstance(outcome, PyaccentError):
                problems.append(str(outcome))
            elif outcome[1]:
                table[utterance.name] = outcome
            else:
                location = data.format_location("text", utterance.name)
                problems.append(f"{location}: the transcript is empty, or does not fit the audio.")
    if problems:
        logger.debug("\n".join(problems))
        message = (
            f"{len(problems)} of {len(utterances)} training utterances are unusable: "
            f"{format_truncated_list(problems, 3)}"
        )
        if len(problems) > _MAX_UNUSABLE_FRACTION * len(utterances):
            raise PyaccentError(f"{message}\nCorrect them, or remove them from the corpus.")
        logger.warning("%s", message)
    write_targets(out_dir, table)
    minutes = sum_target_seconds(table, data) / 60
    logger.info("%.1f minutes of training speech, from %d utterances.", minutes, len(table))


def _make_targets(
    reference: Sequence[str], hypothesis: Sequence[TimedWord], seconds: float
) -> list[TimedTarget]:
    if seconds > MAX_TARGET_SECONDS:
        return list(split_long_target(reference, hypothesis, seconds))
    words = restyle_words(reference, [word.text for word in hypothesis])
    return [TimedTarget(0.0, seconds, " ".join(words))]

"""The `pyaccent classify` command: accent predictions for recordings."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Literal

from pyaccent.cli.answers import AudioInputs, ChannelIndex, SpeakerCount, open_json_array
from pyaccent.cli.batch import BatchCommand, BatchOptions, run_batch
from pyaccent.errors import UsageError
from pyaccent.inference.batch import AudioProcessor
from pyaccent.inference.classifier import AccentModel, Prediction
from pyaccent.inference.diariser import MAX_DIARISATION_RATE, check_speaker_count
from pyaccent.inference.inputs import InputUtterance, expand_inputs
from pyaccent.inference.output_tree import describe_model
from pyaccent.inference.transcript_formats import format_json_rows
from pyaccent.io.text import format_tsv_row

PredictionFormat = Literal["tsv", "json", "jsonl"]

_TSV_HEADER = "recording\taccent\tprobability\n"
_SPEAKER_FIELDS = ("speaker", "gender", "turns")  # printed only with --by-speaker


def classify(
    model: Annotated[
        str, "accent model: builtin:regional, or a directory from pyaccent train or run.sh"
    ],
    inputs: AudioInputs,
    *,
    format: Annotated[PredictionFormat, "output format"] = "tsv",
    channel: ChannelIndex = None,
    by_speaker: Annotated[
        bool, "run speaker diarisation, and print a row per speaker, as RECORDING#speakerN"
    ] = False,
    num_speakers: SpeakerCount = None,
    threshold: Annotated[
        float | None,
        "print 'unknown' if the best accent's probability is below this; 0: never; "
        "default: the model's own rule, which also rejects accents that it lacks",
    ] = None,
    batch_options: BatchOptions,
) -> int:
    """Predict the accent of each recording with a trained model.

    Prints a table with the columns recording, accent and probability. The accent is one of the
    model's labels, 'unknown' if none of them fits (see --threshold), or 'no-speech'.
    --format json adds the probability of every accent, and jsonl has one such object per line.

    Channels with different speech get a row each, as RECORDING#CHANNEL. An unreadable file is
    reported on standard error, the other files are still classified, and the exit status is 1.

    Examples:
      pyaccent classify builtin:regional call.wav recordings/
      pyaccent classify --by-speaker --format json my_model interview.mp3
    """
    if threshold is not None and not 0 <= threshold <= 1:
        raise UsageError(f"--threshold is {threshold}; give a value from 0 to 1.")
    check_speaker_count(num_speakers)
    if num_speakers and not by_speaker:
        raise UsageError("--num-speakers applies only to diarisation. Add --by-speaker.")
    command = _ClassifyCommand(model, format, channel, by_speaker, num_speakers, threshold)
    is_printing = not batch_options.output_dir
    header = _TSV_HEADER if is_printing and format == "tsv" else ""

    with open_json_array(is_printing and format == "json") as print_json_row:

        def print_result(utterance: InputUtterance, predictions: list[Prediction]) -> None:
            nonlocal header
            if is_printing and format == "json":
                for row in command.make_rows(utterance, predictions):
                    print_json_row(row)
            elif is_printing:
                print(header + command.format_rows(utterance, predictions), end="", flush=True)
                header = ""

        status = run_batch(command, expand_inputs(inputs), batch_options, print_result)
    print(header, end="")  # of a table with no rows
    return status


@dataclass(frozen=True)
class _ClassifyCommand(BatchCommand[list[Prediction]]):
    progress_label = "Classifying"

    model: str
    file_format: PredictionFormat
    channel: int | None
    by_speaker: bool
    num_speakers: int | None
    threshold: float | None

    def load_processor(self) -> AudioProcessor[list[Prediction]]:
        model = AccentModel.read(self.model)
        if self.threshold is not None:
            model.backend = model.backend.replace_threshold(self.threshold)
        if not self.by_speaker:
            return AudioProcessor.from_function(
                lambda _, audio, threads: model.predict(audio, self.channel, threads), model.rate
            )
        return AudioProcessor.from_function(
            lambda _, audio, threads: model.predict_speakers(
                audio, self.channel, threads, self.num_speakers
            ),
            max(model.rate, MAX_DIARISATION_RATE),
        )

    def get_suffix(self) -> str:
        return f".{self.file_format}"

    def format_file(self, utterance: InputUtterance, result: list[Prediction]) -> str:
        header = _TSV_HEADER if self.file_format == "tsv" else ""
        return header + self.format_rows(utterance, result)

    def describe_settings(self) -> object:
        options = self.channel, self.by_speaker, self.num_speakers, self.threshold
        return describe_model(self.model), options

    def format_rows(self, utterance: InputUtterance, predictions: list[Prediction]) -> str:
        """Return the rows of one utterance in `file_format`, without a header."""
        rows = self.make_rows(utterance, predictions)
        if self.file_format != "tsv":
            return format_json_rows(rows, self.file_format)
        return "".join(
            format_tsv_row([row["recording"], row["accent"], f"{row['probability']:.4f}"]) + "\n"
            for row in rows
        )

    def make_rows(
        self, utterance: InputUtterance, predictions: list[Prediction]
    ) -> list[dict[str, object]]:
        """Return the JSON object of each of `predictions`."""
        omitted_fields = () if self.by_speaker else _SPEAKER_FIELDS
        rows = []
        for prediction in predictions:
            name_parts = utterance.name, prediction.channel, prediction.speaker
            row_name = "#".join(str(part) for part in name_parts if part is not None)
            fields = {"recording": row_name, **vars(prediction), "seconds": prediction.seconds}
            rows.append({key: value for key, value in fields.items() if key not in omitted_fields})
        return rows

"""English accent classification and accented speech recognition.

pyaccent.load("builtin:regional").classify("call.wav").accent
pyaccent.load("exp/asr_model").transcribe("show.mp3").text
pyaccent.diarise("call.wav").speakers
"""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from pyaccent.errors import PyaccentError
from pyaccent.version import VERSION as __version__

if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Unpack

    from numpy.typing import ArrayLike

    from pyaccent.inference.classifier import AccentModel
    from pyaccent.inference.diariser import Diarisation
    from pyaccent.inference.evaluation import ClassifierEvaluationResult, EvaluationArguments
    from pyaccent.inference.recogniser import AsrModel
    from pyaccent.inference.transcriber import Transcriber
    from pyaccent.inference.whisper import WhisperModel
    from pyaccent.io.audio import AudioSource
    from pyaccent.report.wer_results import RecogniserEvaluation
    from pyaccent.training import ClassifierMethod, TrainOptions
    from pyaccent.training_run import TrainingResult
    from pyaccent.whisper_adaptation import AdaptationResult, AdaptOptions

__all__ = [
    "PyaccentError",
    "__version__",
    "adapt",
    "diarise",
    "evaluate",
    "load",
    "load_classifier",
    "load_recogniser",
    "load_whisper",
    "train",
]


def load(model_dir: str | os.PathLike[str]) -> Any:
    """Load a classifier, a recogniser or a Whisper model, whichever `model_dir` holds.

    `load_classifier`, `load_recogniser` and `load_whisper` have specific return types.
    """
    from pyaccent.io.description import read_task, resolve_model_path

    directory = resolve_model_path(model_dir)
    if read_task(directory) == "asr" or (directory / "graph").is_dir():
        return load_recogniser(model_dir)
    from pyaccent.inference.transcriber import is_whisper_model

    if is_whisper_model(os.fspath(model_dir)):
        return load_whisper(model_dir)
    return load_classifier(model_dir)


def load_classifier(model_dir: str | os.PathLike[str]) -> AccentModel:
    """Load an accent classifier: exp/accent_model, or the output of `pyaccent train`."""
    from pyaccent.inference.classifier import AccentModel

    return AccentModel.read(model_dir)


def load_recogniser(model_dir: str | os.PathLike[str]) -> AsrModel:
    """Load a speech recogniser: exp/asr_model, the output of steps/export_asr_model.sh."""
    from pyaccent.inference.recogniser import AsrModel

    return AsrModel.read(model_dir)


def load_whisper(name: str | os.PathLike[str]) -> WhisperModel:
    """Load a Whisper model. `name` is a Hugging Face id or a directory."""
    from pyaccent.inference.whisper import WhisperModel

    return WhisperModel(os.fspath(name))


def diarise(
    audio: AudioSource | ArrayLike,
    sample_rate: float | None = None,
    *,
    num_speakers: int | None = None,
    channel: int | None = None,
    threads: int = 0,
) -> Diarisation:
    """Return the speaker turns of a file or `(samples, sample_rate)`. It needs no model.

    `num_speakers` is estimated by default. `channel`, from 0, is required if the channels have
    different speech.
    """
    from pyaccent.inference.diariser import diarise_source

    source = audio if sample_rate is None else (audio, sample_rate)
    return diarise_source(source, channel, num_speakers, threads)


def train(
    corpus: str | os.PathLike[str],
    model_dir: str | os.PathLike[str],
    *,
    method: ClassifierMethod = "auto",
    encoder: str | os.PathLike[str] | None = None,
    fold: int | None = None,
    options: TrainOptions | None = None,
    predictions: str | os.PathLike[str] | None = None,
    work_dir: str | os.PathLike[str] | None = None,
    threads: int = 0,
    cmd: str = "",
) -> TrainingResult:
    """Train an accent classifier on `corpus`, as `pyaccent train` does, and return its results.

    `options`, a `pyaccent.training.TrainOptions`, has the command's other settings; `encoder` and
    `fold` override its fields. With the launcher `cmd`, `threads` is the number of jobs.
    """
    from dataclasses import replace

    from pyaccent.runtime.jobs import Jobs
    from pyaccent.training import TrainOptions
    from pyaccent.training_run import run_training

    options = options or TrainOptions()
    if encoder is not None:
        options = replace(options, encoder=os.fspath(encoder))
    if fold is not None:
        options = replace(options, fold=fold)
    return run_training(
        Path(corpus),
        Path(model_dir),
        method,
        options,
        Jobs(threads, cmd),
        Path(predictions) if predictions else None,
        Path(work_dir) if work_dir else None,
    )


def adapt(
    base_model: str | os.PathLike[str],
    corpus: str | os.PathLike[str],
    model_dir: str | os.PathLike[str],
    *,
    options: AdaptOptions | None = None,
    threads: int = 0,
) -> AdaptationResult:
    """Adapt the Whisper id or directory `base_model` to `corpus`, as `pyaccent adapt` does.

    `options`, a `pyaccent.whisper_adaptation.AdaptOptions`, has the command's settings. It needs
    PyTorch.
    """
    from pyaccent.whisper_adaptation import AdaptOptions, run_adaptation

    return run_adaptation(
        os.fspath(base_model), Path(corpus), Path(model_dir), options or AdaptOptions(), threads
    )


@overload
def evaluate(
    model: AccentModel, corpus: str | os.PathLike[str], **arguments: Unpack[EvaluationArguments]
) -> ClassifierEvaluationResult: ...


@overload
def evaluate(
    model: Transcriber | Mapping[str, str],
    corpus: str | os.PathLike[str],
    **arguments: Unpack[EvaluationArguments],
) -> RecogniserEvaluation: ...


@overload
def evaluate(
    model: str | os.PathLike[str],
    corpus: str | os.PathLike[str],
    **arguments: Unpack[EvaluationArguments],
) -> ClassifierEvaluationResult | RecogniserEvaluation: ...


def evaluate(
    model: AccentModel | Transcriber | Mapping[str, str] | str | os.PathLike[str],
    corpus: str | os.PathLike[str],
    **arguments: Unpack[EvaluationArguments],
) -> ClassifierEvaluationResult | RecogniserEvaluation:
    """Measure a recogniser's WER or a classifier's accuracy, as `pyaccent evaluate` does.

    `model` is a loaded model or its name, a file of hypotheses, or a mapping from utterance ids or
    audio paths to hypotheses. The keyword arguments are `baseline`, `accent_model`, `output_dir`,
    `corpus_kind`, `set_name`, `fold`, `missing`, `channel` and `threads`. Utterances that fail are
    listed in the result's `failures`.
    """
    from pyaccent.inference.evaluation import run_evaluation

    return run_evaluation(model, corpus, **arguments)

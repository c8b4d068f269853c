"""`pyaccent evaluate` for any kind of model: it loads the inputs and writes the report."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypedDict, get_args

from pyaccent.corpora.registry import CorpusKind, read_corpus
from pyaccent.data.directory import DataDir
from pyaccent.data.splits import SetName
from pyaccent.errors import PyaccentError, UsageError
from pyaccent.inference.classifier import AccentModel
from pyaccent.inference.classifier_evaluation import evaluate_classifier
from pyaccent.inference.evaluated_systems import RecogniserSystem, StoredSystem
from pyaccent.inference.evaluation_corpus import read_evaluation_corpus, select_subset
from pyaccent.inference.recogniser_evaluation import (
    EvaluatedSystem,
    MissingPolicy,
    evaluate_recogniser,
)
from pyaccent.inference.transcriber import Transcriber, is_whisper_model
from pyaccent.io.atomic import open_atomic_directory, require_replaceable
from pyaccent.io.description import read_task, resolve_model_path
from pyaccent.io.outputs import is_inside, require_writable_directory
from pyaccent.log import logger
from pyaccent.metrics.classification import Evaluation
from pyaccent.report.classifier_results import ClassifierResult
from pyaccent.report.wer_results import RecogniserEvaluation

PathLike = str | os.PathLike[str]

_OUTPUT_OWNER = "evaluate"


@dataclass(frozen=True)
class HypothesesPath:
    """A file or directory of hypotheses, which must not be taken for a model."""

    path: Path


# A recogniser or its name, or hypotheses: a file, or the text of each utterance id or audio path.
SystemSource = Transcriber | PathLike | HypothesesPath | Mapping[str, str]


class EvaluationArguments(TypedDict, total=False):
    """The keyword arguments of `run_evaluation`, for the overloads of `pyaccent.evaluate`."""

    baseline: SystemSource | None
    accent_model: AccentModel | PathLike | None
    output_dir: PathLike | None
    corpus_kind: CorpusKind
    set_name: SetName | None
    fold: int | None
    missing: MissingPolicy
    channel: int | None
    threads: int


@dataclass(frozen=True)
class ClassifierEvaluationResult:
    """The result of `pyaccent.evaluate` for an accent classifier."""

    row: ClassifierResult  # with each utterance's decision
    failures: list[PyaccentError]  # of the utterances that could not be classified

    @property
    def evaluation(self) -> Evaluation:
        """The accuracies, their intervals and the confusion matrix, before `unknown`."""
        return self.row.evaluation


def run_evaluation(
    model: AccentModel | SystemSource,
    corpus: PathLike,
    *,
    baseline: SystemSource | None = None,
    accent_model: AccentModel | PathLike | None = None,
    output_dir: PathLike | None = None,
    corpus_kind: CorpusKind = "auto",
    set_name: SetName | None = None,
    fold: int | None = None,
    missing: MissingPolicy = "fail",
    channel: int | None = None,
    threads: int = 0,
) -> ClassifierEvaluationResult | RecogniserEvaluation:
    """Evaluate `model` on the corpus. Every input is checked before any audio is transcribed."""
    if missing not in get_args(MissingPolicy):
        raise UsageError(f"missing is {missing!r}. Give one of {get_args(MissingPolicy)}.")
    source = _load_source(model)
    if isinstance(source, AccentModel):
        if baseline is not None or accent_model or output_dir or missing != "fail":
            raise UsageError(
                f"{source.directory} is a classifier, and --baseline, --accent-model, --missing "
                "and --output-dir are only for recognisers. Omit them."
            )
        data = select_subset(read_corpus(Path(corpus), corpus_kind), set_name, fold)
        return _evaluate_classifier(source, data, channel, threads)

    baseline_source = None if baseline is None else _load_source(baseline)
    if isinstance(baseline_source, AccentModel):
        raise UsageError(
            f"--baseline {baseline_source.directory} is a classifier. Give a recogniser, or a file "
            "of hypotheses."
        )
    if isinstance(accent_model, str | os.PathLike):
        accent_model = AccentModel.read(accent_model)
    if output_dir:
        _check_output_directory(Path(output_dir), [source, baseline_source])
    data = read_evaluation_corpus(Path(corpus), corpus_kind)
    set_names = sorted(set(data.get_table("spk2set").values()))
    if len(set_names) > 1 and not set_name:
        logger.info("Scoring the sets %s together; --set selects one.", ", ".join(set_names))

    def make_system(item: RecogniserSystem | Path | Mapping[str, str]) -> EvaluatedSystem:
        if isinstance(item, RecogniserSystem):
            return item
        return StoredSystem.read(item, data, channel)

    result = evaluate_recogniser(
        make_system(source),
        select_subset(data, set_name, fold),
        baseline=None if baseline_source is None else make_system(baseline_source),
        classifier=accent_model,
        missing=missing,
        channel=channel,
        threads=threads,
    )
    if output_dir:
        from pyaccent.report.wer_page import write_wer_report  # imports Matplotlib

        with open_atomic_directory(Path(output_dir), _OUTPUT_OWNER) as staging_directory:
            page_path = write_wer_report(result, staging_directory)
        logger.info("The report is in %s.", Path(output_dir, page_path.name))
    return result


def _load_source(
    source: AccentModel | SystemSource,
) -> AccentModel | RecogniserSystem | Path | Mapping[str, str]:
    """Return the loaded model that `source` names, or else its hypotheses or their path."""
    if isinstance(source, HypothesesPath):
        return source.path
    if isinstance(source, AccentModel | Mapping):
        return source
    if isinstance(source, Transcriber):
        directory = getattr(source, "directory", None)
        return _make_recogniser(str(directory or type(source).__name__), source, directory)
    name = os.fspath(source)
    path = resolve_model_path(name)
    if is_whisper_model(name):
        from pyaccent.inference.whisper import WhisperModel

        return _make_recogniser(name, WhisperModel(name), path)
    if read_task(path) == "asr" or (path / "graph").is_dir():
        from pyaccent.inference.recogniser import AsrModel

        return _make_recogniser(name, AsrModel.read(path), path)
    if path.is_file() or any(path.rglob(".*.done")):  # records of transcribe --output-dir
        return path
    if not path.exists():
        raise PyaccentError(
            f"{name} is not a model: it does not exist. Give a model directory, a Whisper id such "
            "as openai/whisper-small, or a file of hypotheses."
        )
    return AccentModel.read(path)


def _make_recogniser(name: str, model: Transcriber, directory: Path | None) -> RecogniserSystem:
    is_trained_by_pyaccent = directory is not None and (directory / "model.json").is_file()
    return RecogniserSystem(name, model, directory if is_trained_by_pyaccent else None)


def _check_output_directory(output_directory: Path, sources: list[object]) -> None:
    """Raise PyaccentError if the report cannot be written, or would replace one of `sources`."""
    require_replaceable(output_directory, _OUTPUT_OWNER)
    require_writable_directory(output_directory)
    for source in sources:
        if isinstance(source, Path) and is_inside(source, output_directory):
            raise PyaccentError(
                f"{source} is inside --output-dir, whose files are replaced. Name another "
                "directory."
            )


def _evaluate_classifier(
    model: AccentModel, data: DataDir, channel: int | None, threads: int
) -> ClassifierEvaluationResult:
    evaluation = evaluate_classifier(model, data, channel, threads)
    set_name = "test" if evaluation.is_held_out else "train"
    metadata = data.metadata["corpus"] | evaluation.caveats
    name = model.directory.resolve().name
    row = ClassifierResult(name, set_name, evaluation.decisions, None, metadata)
    return ClassifierEvaluationResult(row, evaluation.failures)

"""The pipeline of `pyaccent adapt`: the recipe's steps, from a corpus to an adapted Whisper."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pyaccent.adaptation.accents import (
    AccentAdapterOptions,
    get_region_labels,
    read_gaining_adapters,
)
from pyaccent.adaptation.options import LoraOptions
from pyaccent.adaptation.splitting import split_corpus
from pyaccent.corpora.registry import CorpusKindOption, read_corpus
from pyaccent.data.validation import read_data_dir
from pyaccent.errors import PyaccentError
from pyaccent.extras import import_torch
from pyaccent.inference.classifier import AccentModel
from pyaccent.inference.evaluated_systems import StoredSystem, SystemOutput
from pyaccent.inference.recogniser_evaluation import evaluate_recogniser
from pyaccent.inference.whisper import WhisperModel
from pyaccent.inference.whisper_candidates import HYPOTHESES_FILE, MODEL_DIRECTORY
from pyaccent.inference.whisper_files import WhisperDescription
from pyaccent.io.atomic import open_atomic_directory
from pyaccent.io.outputs import require_model_directory
from pyaccent.io.text import read_text_table
from pyaccent.log import logger
from pyaccent.options import require_between
from pyaccent.report.wer_results import RecogniserEvaluation
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import copy_output
from pyaccent.steps.make_whisper_targets import make_whisper_targets
from pyaccent.steps.merge_whisper_adapter import merge_whisper_adapter
from pyaccent.steps.prepare_whisper_model import prepare_whisper_model
from pyaccent.steps.select_accent_adapters import select_accent_adapters
from pyaccent.steps.train_accent_adapters import train_accent_adapters
from pyaccent.steps.train_whisper_adapter import train_whisper_adapter
from pyaccent.training import TrainOptions, train_classifier

_OUTPUT_OWNER = "adapt"
_WORK_DIRECTORY = ".work"  # inside the model directory, until the model is finished


@dataclass(frozen=True)
class AdaptOptions:
    """The annotation of a nested group of options is the prefix of their command-line names."""

    corpus: CorpusKindOption = "auto"
    fold: Annotated[int, "leave out this fold for testing, and use the next as dev; 0: none"] = 0
    dev_fraction: Annotated[
        float, "of the speakers, if the corpus has no dev set; up to 0.2 if it is small"
    ] = 0.12
    accent_adapters: Annotated[bool, "try an adapter for each accent too"] = True
    accent_model: Annotated[
        str, "classifier that chooses a speaker's adapter; default: one trained on the corpus"
    ] = ""
    lora: LoraOptions = LoraOptions()
    accent: Annotated[AccentAdapterOptions, "accent_"] = AccentAdapterOptions()

    def __post_init__(self) -> None:
        require_between(self, 0, 0.5, "dev_fraction", exclusive_minimum=True)


@dataclass(frozen=True)
class AdaptationResult:
    """The model that `pyaccent.adapt` left, and its result on the dev set."""

    model_dir: Path
    is_adapted: bool  # if false, adaptation did not gain, and the model has the base's weights
    accent_adapters: list[str]  # the accents that have their own
    evaluation: RecogniserEvaluation  # with the base model as the baseline

    def load_model(self) -> WhisperModel:
        return WhisperModel(str(self.model_dir))


def run_adaptation(
    base_model: str, corpus_path: Path, model_dir: Path, options: AdaptOptions, threads: int = 0
) -> AdaptationResult:
    """Check the arguments, adapt `base_model`, and write the best model on dev to `model_dir`.

    An interrupted run leaves its steps in `model_dir`, and the same call resumes from them.
    """
    inputs = os.fspath(corpus_path), base_model, options.accent_model
    local_inputs = [Path(name) for name in inputs if os.path.exists(name)]
    require_model_directory(model_dir, _OUTPUT_OWNER, local_inputs)
    data = read_corpus(corpus_path, options.corpus)
    train_data, dev_data = split_corpus(data, options.fold, options.dev_fraction, options.lora.seed)
    import_torch()
    from pyaccent.adaptation.training import select_device

    select_device(options.lora.device)
    classifier_dir = (
        AccentModel.read(options.accent_model).directory if options.accent_model else None
    )

    work_dir = model_dir / _WORK_DIRECTORY
    with open_atomic_directory(model_dir, _OUTPUT_OWNER) as staging_directory:
        for name, data in (("train", train_data), ("dev", dev_data)):
            with open_atomic_directory(work_dir / name, _OUTPUT_OWNER) as data_dir:
                data.write(data_dir)
        try:
            final_dir = _run_steps(base_model, work_dir, classifier_dir, options, Jobs(threads))
        except (KeyboardInterrupt, SystemExit):
            logger.info("Run the same command to resume from the files in %s.", work_dir)
            raise
        copy_output(final_dir / MODEL_DIRECTORY, staging_directory)
    evaluation = evaluate_recogniser(
        _read_dev_system(str(model_dir), final_dir),
        dev_data,
        baseline=_read_dev_system(base_model, work_dir / "base"),
        missing="empty",
    )
    shutil.rmtree(work_dir)
    description = WhisperDescription.read(model_dir)
    return AdaptationResult(
        model_dir, description.is_adapted, sorted(description.accent_adapters), evaluation
    )


def _run_steps(
    base_model: str, work_dir: Path, classifier_dir: Path | None, options: AdaptOptions, jobs: Jobs
) -> Path:
    """Run the steps in `work_dir`, and return the directory of the best candidate."""
    train_dir, dev_dir = work_dir / "train", work_dir / "dev"
    base_dir, targets_dir, pooled_dir = work_dir / "base", work_dir / "targets", work_dir / "pooled"
    prepare_whisper_model(base_model, dev_dir, base_dir, jobs)
    make_whisper_targets(base_dir, train_dir, targets_dir, jobs)
    adapter_dir = work_dir / "adapter"
    train_whisper_adapter(base_dir, train_dir, targets_dir, adapter_dir, options.lora, jobs)
    merge_whisper_adapter(base_dir, adapter_dir, train_dir, dev_dir, pooled_dir, jobs)
    if not options.accent_adapters:
        return pooled_dir

    adapters_dir = work_dir / "accent_adapters"
    train_accent_adapters(
        pooled_dir,
        train_dir,
        targets_dir,
        dev_dir,
        adapters_dir,
        options.accent,
        options.lora,
        jobs,
    )
    if not read_gaining_adapters(adapters_dir):
        return pooled_dir
    if not classifier_dir:
        try:
            classifier_dir = _train_accent_classifier(work_dir, base_model, jobs)
        except PyaccentError as error:  # the pooled model is still a result
            logger.warning("no accent's adapter is used, for lack of a classifier: %s", error)
            return pooled_dir
    final_dir = work_dir / "final"
    select_accent_adapters(
        pooled_dir, adapters_dir, dev_dir, final_dir, jobs, accent_model=classifier_dir
    )
    return final_dir


def _train_accent_classifier(work_dir: Path, encoder: str, jobs: Jobs) -> Path:
    """Train a classifier on the labelled training speakers, and return its directory."""
    logger.info("Training an accent classifier, to choose each speaker's adapter.")
    data = read_data_dir(work_dir / "train").drop_tables(["spk2set", "spk2fold"])
    labels = get_region_labels(data)
    with open_atomic_directory(work_dir / "labelled", _OUTPUT_OWNER) as data_dir:
        data.select_utterances(labels).replace_accents(labels).write(data_dir)
    model_dir = work_dir / "classifier"
    options = TrainOptions(encoder=encoder)
    train_classifier(work_dir / "labelled", model_dir, work_dir / "steps", "encoder", options, jobs)
    return model_dir


def _read_dev_system(name: str, candidate_dir: Path) -> StoredSystem:
    output = SystemOutput(read_text_table(candidate_dir / HYPOTHESES_FILE))
    return StoredSystem(name, output, omits_empty_hypotheses=False)

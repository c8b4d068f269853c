"""Fill in a data directory's utt2lang with a classifier's predictions."""

from __future__ import annotations

import shutil
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np

from pyaccent.accent.backend import UNKNOWN_ACCENT, Backend
from pyaccent.accent.linear import LinearSystem
from pyaccent.accent.score_norm import SCORE_NORM_FILE, ScoreNorm, average_scores
from pyaccent.accent.systems import read_accent_system, score_utterances
from pyaccent.data.directory import DataDir, Table
from pyaccent.data.ids import get_label_key
from pyaccent.data.validation import read_data_dir
from pyaccent.errors import PyaccentError, UsageError
from pyaccent.frontend.features import Features
from pyaccent.inference.classifier import AccentModel
from pyaccent.inference.corpus_evidence import collect_group_evidence
from pyaccent.log import logger
from pyaccent.metrics.classification import compute_accuracies
from pyaccent.runtime.input_digest import compute_digest
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step

_SOURCE_TABLE = "spk2lang_source"
_GIVEN = "given"
_PREDICTED = "predicted"

# What Kaldi keeps in a data directory besides its tables.
_KALDI_EXTRAS = ("frame_shift", "stm", "glm", "ctm", "conf")


@step
def predict_accents(
    data_dir: Annotated[Path, "input data directory"],
    model_dir: Annotated[
        Path, "classifier of its features, or exported accent model for its audio"
    ],
    out_dir: Annotated[Path, "output data directory"],
    jobs: Jobs = Jobs(),
    *,
    everyone: Annotated[bool, "predict labelled speakers too, as for a test set"] = False,
    backend: Annotated[
        Path | None, "output of train_backend.sh, for a classifier of features"
    ] = None,
    score_norm: Annotated[bool, "false takes the highest raw score of a GMM classifier"] = True,
) -> None:
    """Copy a data directory with a complete utt2lang, predicting unlabelled speakers' accents.

    spk2lang_source says of each speaker whether the label is given or predicted. Nothing is
    dropped: a speaker without any speech is `unknown`. Scores are normalised by --backend, or
    else by the statistics that the classifier stored in training.
    """
    is_audio_model = (model_dir / "model.json").exists()
    if not score_norm and (backend or is_audio_model):
        raise UsageError(
            f"--score-norm false has no effect on the back end in {backend or model_dir}. "
            "Leave it out, or pass it to steps/train_backend.sh."
        )
    data = read_data_dir(data_dir)
    label_sources = data.get_table(_SOURCE_TABLE)
    given_utterance_labels = {
        utterance_id: label
        for utterance_id, label in data.get_accents().items()
        if label_sources.get(data.utt2spk[utterance_id]) != _PREDICTED
    }
    given_labels = {
        data.utt2spk[utterance_id]: label for utterance_id, label in given_utterance_labels.items()
    }
    retained_labels = {} if everyone else given_labels
    unlabelled_data = data.select_utterances(
        utterance_id
        for utterance_id, speaker in data.utt2spk.items()
        if speaker not in retained_labels
    )
    if is_audio_model:
        if backend:
            raise UsageError(f"{model_dir} includes its back end. Leave out --backend.")
        predictions = _predict_from_audio(unlabelled_data, model_dir, jobs)
    else:
        predictions = _predict_from_features(unlabelled_data, model_dir, backend, score_norm, jobs)

    utterance_labels = {
        utterance_id: retained_labels.get(speaker) or predictions.get(speaker, UNKNOWN_ACCENT)
        for utterance_id, speaker in data.utt2spk.items()
    }
    if not everyone:
        utterance_labels |= given_utterance_labels
    labelled_data = data.replace_accents(utterance_labels)
    new_sources = {
        speaker: _GIVEN if speaker in retained_labels else _PREDICTED
        for speaker in data.utt2spk.values()
    }
    tables = labelled_data.tables | {_SOURCE_TABLE: new_sources}
    if everyone:
        tables.pop("spk2region", None)  # decoding would prefer it to the predicted utt2lang
    replace(labelled_data, tables=tables).write(out_dir)
    _copy_kaldi_extras(data_dir, out_dir)
    logger.info(
        "%d speakers keep their labels, and %d are predicted.",
        len(retained_labels),
        len(predictions),
    )
    if everyone and given_labels:
        _log_accuracy(given_labels, predictions)


def _copy_kaldi_extras(data_dir: Path, out_dir: Path) -> None:
    for name in _KALDI_EXTRAS:
        path = data_dir / name
        if path.is_dir():
            shutil.copytree(path, out_dir / name)
        elif path.exists():
            shutil.copyfile(path, out_dir / name)


def _log_accuracy(given_labels: Table, predictions: Table) -> None:
    """Log the accuracy of `predictions`. Both tables map speakers to accents."""
    expected = [get_label_key(label) for label in given_labels.values()]
    predicted = [
        get_label_key(predictions.get(speaker, UNKNOWN_ACCENT)) for speaker in given_labels
    ]
    class_ids = np.unique(expected, return_inverse=True)[1]
    percentages = compute_accuracies(class_ids, np.array(predicted) == expected)
    logger.info("Against the given labels: accuracy %.1f%%, balanced %.1f%%.", *percentages)


def _predict_from_audio(data: DataDir, model_dir: Path, jobs: Jobs) -> Table:
    """Return the most probable accent of each speaker in `data`, without a rejection threshold."""
    model = AccentModel.read(model_dir)
    evidence_by_speaker = collect_group_evidence(model, data, data.utt2spk, jobs)
    return {
        speaker: model.classify_segments(evidence, "sum").top_accent or UNKNOWN_ACCENT
        for speaker, evidence in evidence_by_speaker.items()
    }


def _predict_from_features(
    data: DataDir, model_dir: Path, backend_dir: Path | None, score_norm: bool, jobs: Jobs
) -> Table:
    """Return the accent of each speaker in `data`, from the mean score of all their frames."""
    system = read_accent_system(model_dir)
    features = system.validate_features(Features.open_for_accents(data.path))
    utterances = [utterance for utterance in features.utterances if utterance.key in data.utt2spk]
    features = replace(features, utterances=utterances)
    backend = None
    normaliser = None
    if backend_dir:
        backend = Backend.read(backend_dir)
        backend.require_systems([compute_digest(model_dir)], [model_dir])
    elif score_norm and not isinstance(system, LinearSystem):  # whose scores are normalised
        normaliser = _read_score_norm(model_dir, len(system.accents))
    scores_by_utterance = dict(score_utterances(system, features, jobs))
    accents = {}
    for speaker, speaker_features in features.group_by_speaker().items():
        scores = average_scores(speaker_features, scores_by_utterance)
        if backend:
            scores = backend.compute_posteriors(scores[None])
        elif normaliser:
            scores = normaliser.normalise_scores(scores)
        accents[speaker] = system.accents[scores.argmax()]
    return accents


def _read_score_norm(model_dir: Path, accent_count: int) -> ScoreNorm:
    if not (model_dir / SCORE_NORM_FILE).exists():
        raise PyaccentError(
            f"{model_dir} has no {SCORE_NORM_FILE}, and raw scores favour the accents with the "
            "most training speech. steps/train_accent_gmms.sh writes the file if every accent has "
            "at least 2 speakers, and steps/train_accent_mmi.sh if every accent has a dev speaker "
            "who is not in the training set. Train again, or pass --backend with the output of "
            "steps/train_backend.sh. --score-norm false takes the highest raw score."
        )
    return ScoreNorm.read(model_dir, accent_count)

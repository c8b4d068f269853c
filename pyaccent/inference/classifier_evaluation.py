"""Evaluation of an exported classifier on a corpus, excluding its training speakers."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from pathlib import Path

from pyaccent.accent.audit import (
    audit_utterances,
    detect_channel_confound,
    find_duplicates,
    format_duplicates,
)
from pyaccent.accent.labels import get_utterance_accent_indices
from pyaccent.data.directory import DataDir
from pyaccent.data.ids import get_label_key
from pyaccent.data.recordings import list_recordings
from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.feat.fingerprint import find_matching_fingerprints
from pyaccent.inference.batch import map_utterances
from pyaccent.inference.classifier import FINGERPRINTS_FILE, ID_HASHES_FILE, AccentModel, Prediction
from pyaccent.io.manifest import require_files
from pyaccent.io.text import read_text_table
from pyaccent.log import logger
from pyaccent.metrics.classification import LabelledDecision
from pyaccent.runtime.jobs import Jobs

_UNREADABLE = Prediction("unreadable", 0.0, {}, 0)


@dataclass(frozen=True)
class ClassifierEvaluation:
    decisions: list[LabelledDecision]
    is_held_out: bool  # false if the model was trained or tuned on every speaker
    caveats: dict[str, bool]  # flags that may inflate accuracy, with the keys of corpus.json
    failures: list[PyaccentError]  # of the utterances that could not be classified


def evaluate_classifier(
    model: AccentModel, data: DataDir, channel: int | None, threads: int
) -> ClassifierEvaluation:
    """Classify the utterances of `data` that have one of the model's accents and a new speaker.

    A recording that is unreadable or has no speech counts as an error.
    """
    _check_training_record(model)
    labels = data.get_accents()
    accent_indices = get_utterance_accent_indices(model.accents, labels)
    keys = [key for key, index in accent_indices.items() if index >= 0]
    if not keys:
        actual_labels = format_truncated_list(sorted(set(labels.values()))) or "no labels"
        raise PyaccentError(
            f"{data.path} has none of the model's accents "
            f"({format_truncated_list(model.accents)}): it has "
            f"{actual_labels}. Spell its labels as the model does."
        )
    unmodelled = sorted({labels[key] for key, index in accent_indices.items() if index < 0})
    if unmodelled:
        logger.warning(
            "left out %d utterances of accents that the model lacks: %s.",
            len(labels) - len(keys),
            format_truncated_list(unmodelled),
        )

    speakers = {data.utt2spk[key] for key in keys}
    data = data.select_utterances(
        key for key, speaker in data.utt2spk.items() if speaker in speakers
    )
    predictions = {}
    failures = []
    results = map_utterances(
        lambda audio, thread_count: model.predict(audio, channel, thread_count),
        list_recordings(data.select_utterances(keys)),
        threads,
        model.rate,
    )
    for key, result in results:
        if isinstance(result, list) and len(result) > 1:
            location = data.format_location("utt2spk", key)
            result = PyaccentError(
                f"{location}: its channels carry different speech. Pass --channel."
            )
        if isinstance(result, list):
            predictions[key] = result[0]
        else:
            predictions[key] = _UNREADABLE
            failures.append(result)
    scored_keys, is_held_out, caveats = _audit_test_data(model, data, predictions, threads)
    decisions = [
        LabelledDecision.from_posteriors(
            key,
            data.utt2spk[key],
            model.accents[accent_indices[key]],
            prediction.accent,
            prediction.probabilities,
        )
        for key, prediction in predictions.items()
        if key in scored_keys
    ]
    return ClassifierEvaluation(decisions, is_held_out, caveats, failures)


def _check_training_record(model: AccentModel) -> None:
    """Raise if the model has lost the record of its training audio. Warn if it never had one."""
    manifest = model.description.get("files")
    if manifest and FINGERPRINTS_FILE not in manifest:
        logger.warning(
            "the model holds no record of its training speakers, so none is left out. If the "
            "corpus has speakers of %s, accuracy is overestimated.",
            model.description.get("corpus", {}).get("name", "its training corpus"),
        )
        return
    if model.description["format_version"] > 1:
        require_files(model.directory, [FINGERPRINTS_FILE])
    if not _read_keys(model.directory / FINGERPRINTS_FILE):  # format 1, or exported without --audit
        require_files(model.directory, [ID_HASHES_FILE])


def _audit_test_data(
    model: AccentModel, data: DataDir, predictions: dict[str, Prediction], threads: int
) -> tuple[set[str], bool, dict[str, bool]]:
    """Return the utterances of `predictions` to score, whether they are held out, and the caveats.

    `data` has every utterance of their speakers: one training recording, under any label or
    none, excludes its speaker.
    """
    audits = audit_utterances(data, Jobs(threads))
    keys = [*audits]
    fingerprints = [result.fingerprint for result in audits.values()]
    training_fingerprints = sorted(_read_keys(model.directory / FINGERPRINTS_FILE))
    training_keys = {
        keys[index] for index, _ in find_matching_fingerprints(fingerprints, training_fingerprints)
    }
    id_hashes = _read_keys(model.directory / ID_HASHES_FILE)
    training_keys |= {
        key
        for key, prediction in predictions.items()
        if _hash_id(key, prediction.frames) in id_hashes
    }
    training_speakers = {data.utt2spk[key] for key in training_keys}
    held_out = {key for key in predictions if data.utt2spk[key] not in training_speakers}
    if not held_out:
        logger.warning(
            "the model was trained or tuned on all these speakers, so accuracy is overestimated."
        )
    elif training_speakers:
        logger.warning(
            "left out %d speakers that the model was trained or tuned on: %s.",
            len(training_speakers),
            format_truncated_list(sorted(training_speakers)),
        )
    labels = data.get_accents()
    same_id_speakers = {
        data.utt2spk[key]
        for key in held_out
        if _hash_id(data.utt2spk[key], get_label_key(labels[key])) in id_hashes
    }
    if same_id_speakers:
        logger.warning(
            "%d speakers have the id and accent of one that the model was trained on: %s. If they "
            "are the same people, accuracy is overestimated: remove them.",
            len(same_id_speakers),
            format_truncated_list(sorted(same_id_speakers)),
        )
    audits = {key: result for key, result in audits.items() if key in predictions}
    duplicates = find_duplicates(data, audits)
    if duplicates:
        logger.warning("%s They are left out.", format_duplicates(duplicates))
        audits = {key: result for key, result in audits.items() if key not in duplicates}
    _, has_channel_confound = detect_channel_confound(data.select_utterances(predictions), audits)
    caveats = {"namesakes": bool(same_id_speakers), "telltale": has_channel_confound}
    return (held_out or set(predictions)) - duplicates.keys(), bool(held_out), caveats


def _read_keys(path: Path) -> set[str]:
    return set(read_text_table(path)) if path.exists() else set()


def _hash_id(name: str, detail: object) -> str:
    """Return the stored hash of an utterance id and frame count, or a speaker id and label."""
    return hashlib.sha256(f"{name} {detail}".encode()).hexdigest()[:16]

"""Evaluation of a recogniser on a transcribed corpus, optionally against a baseline."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from pyaccent.corpora.broadcast_transcripts import REFERENCE_TABLE
from pyaccent.corpora.entries import parse_gender
from pyaccent.data.directory import DataDir, Table
from pyaccent.data.ids import unescape_id
from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.inference.classifier import AccentModel
from pyaccent.inference.evaluated_systems import RecogniserSystem, StoredSystem
from pyaccent.inference.evaluation_corpus import (
    find_training_speakers,
    get_accent_labels,
    predict_speaker_accents,
)
from pyaccent.log import logger
from pyaccent.metrics.normalisation import normalise_for_scoring
from pyaccent.metrics.wer_breakdown import ScoredUtterance
from pyaccent.report.wer_results import UNLABELLED, RecogniserEvaluation

EvaluatedSystem = RecogniserSystem | StoredSystem
MissingPolicy = Literal["fail", "empty", "skip"]

_GENDER_NAMES = {"f": "female", "m": "male"}
_MIN_SUSPICIOUS_MATCHES = 10  # utterances, all of whose hypotheses equal their references


@dataclass
class _Diagnostics:
    """The problems that qualify a result. Each warning is logged when it is added."""

    warnings: list[str] = field(default_factory=list)
    failures: list[PyaccentError] = field(default_factory=list)
    caveats: dict[str, bool] = field(default_factory=dict)  # flags, as in corpus.json

    def add_warning(self, message: str) -> None:
        logger.warning("%s", message)
        self.warnings.append(message)


def evaluate_recogniser(
    system: EvaluatedSystem,
    data: DataDir,
    *,
    baseline: EvaluatedSystem | None = None,
    classifier: AccentModel | None = None,
    missing: MissingPolicy = "fail",
    channel: int | None = None,
    threads: int = 0,
) -> RecogniserEvaluation:
    """Score `system` and `baseline` on the same transcribed utterances of `data`.

    `classifier` labels the speakers who have no accent. An utterance that lacks a hypothesis is
    scored as an empty one, unless `missing` is "skip"; with "fail", it is also a failure.
    """
    systems = [system, baseline] if baseline else [system]
    diagnostics = _Diagnostics()
    transcripts = _read_transcripts(data, diagnostics)
    excluded_speakers = _select_excluded_speakers(systems, data, transcripts, threads, diagnostics)
    data = data.select_utterances(
        key for key in transcripts if data.utt2spk[key] not in excluded_speakers
    )
    references = _normalise_references(data, transcripts, diagnostics)
    labels = get_accent_labels(data)
    predictions = {}
    if classifier:
        predictions = _predict_accents(classifier, data, labels, channel, threads, diagnostics)

    texts_by_system = []
    for item in systems:
        texts = _collect_hypotheses(item, data, missing, channel, threads, diagnostics)
        if len(texts) >= _MIN_SUSPICIOUS_MATCHES and texts.items() <= transcripts.items():
            diagnostics.add_warning(
                f"{item.name}: every hypothesis equals its reference, before normalisation. "
                "Check that these are a recogniser's words, and not the references."
            )
        texts_by_system.append(texts)

    genders = data.get_table("spk2gender")
    utterances = []
    for key, speaker in data.utt2spk.items():
        hypotheses = [
            normalise_for_scoring(texts[key]) if key in texts else None for texts in texts_by_system
        ]
        if missing == "skip" and None in hypotheses:
            continue
        utterance = ScoredUtterance(
            utterance_id=key,
            speaker=unescape_id(speaker),
            accent=labels.get(key) or predictions.get(speaker, UNLABELLED),
            is_accent_predicted=speaker in predictions,
            gender=_GENDER_NAMES.get(parse_gender(genders.get(speaker, "")), UNLABELLED),
            reference=references[key],
            hypothesis=hypotheses[0],
            baseline_hypothesis=hypotheses[1] if baseline else None,
        )
        utterances.append(utterance)
    if not any(utterance.reference for utterance in utterances):
        raise PyaccentError(
            "--missing skip leaves no reference words. Give hypotheses for the same utterances."
        )
    return RecogniserEvaluation(
        system_name=system.name,
        baseline_name=baseline.name if baseline else None,
        utterances=utterances,
        hypotheses=texts_by_system[0],
        corpus_metadata=data.metadata.get("corpus", {}) | diagnostics.caveats,
        warnings=diagnostics.warnings,
        failures=diagnostics.failures,
    )


def _read_transcripts(data: DataDir, diagnostics: _Diagnostics) -> Table:
    """Return the transcript of each utterance of `data` that has one."""
    table = data.get_table("partial_text") | data.get_table("text")
    transcripts = {key: table[key] for key in data.utt2spk if key in table}
    if not transcripts:
        raise PyaccentError(
            f"{data.path} has no transcripts. Add a column 'text' to its table, a .txt file "
            "beside each recording, or the file `text` to a data directory."
        )
    if untranscribed := [key for key in data.utt2spk if key not in table]:
        diagnostics.add_warning(
            f"{len(untranscribed)} utterances have no transcript, and are not scored: "
            f"{format_truncated_list(untranscribed, 3)}."
        )
    if data.get_table(REFERENCE_TABLE):
        diagnostics.add_warning(
            "The references' optional words are scored as required, and only the first of their "
            "alternatives is accepted. steps/score_ctm.sh applies that markup as sclite does."
        )
    return transcripts


def _select_excluded_speakers(
    systems: Sequence[EvaluatedSystem],
    data: DataDir,
    transcripts: Table,
    threads: int,
    diagnostics: _Diagnostics,
) -> set[str]:
    """Return the speakers that one of `systems` was trained or tuned on, unless that is all."""
    fingerprints: set[str] = set()
    model_names = []
    for system in systems:
        if not isinstance(system, RecogniserSystem) or not system.directory:
            continue
        if model_fingerprints := system.read_fingerprints():
            fingerprints |= model_fingerprints
            model_names.append(system.name)
        else:
            diagnostics.caveats["overlap_unchecked"] = True
            diagnostics.add_warning(
                f"{system.name} has no fingerprints of its training audio, so its training "
                "speakers cannot be excluded. Remove any from the corpus, or export the model "
                "again with --train-data and --dev-data."
            )
    speakers = {data.utt2spk[key] for key in transcripts}
    training_speakers = find_training_speakers(data, fingerprints, threads) & speakers
    names = " or ".join(model_names)
    if training_speakers == speakers:
        diagnostics.caveats["training_speakers"] = True
        diagnostics.add_warning(
            f"{names} was trained or tuned on all these speakers, so its WER is underestimated."
        )
        return set()
    if training_speakers:
        diagnostics.add_warning(
            f"{len(training_speakers)} speakers that {names} was trained or tuned on are not "
            f"scored: {format_truncated_list(sorted(map(unescape_id, training_speakers)))}."
        )
    return training_speakers


def _normalise_references(
    data: DataDir, transcripts: Table, diagnostics: _Diagnostics
) -> dict[str, tuple[str, ...]]:
    references = {key: normalise_for_scoring(transcripts[key]) for key in data.utt2spk}
    empty_keys = [key for key, words in references.items() if not words]
    if len(empty_keys) == len(references):
        raise PyaccentError(
            f"{data.path}: no transcript has a word after normalisation, which removes text in "
            "brackets. Correct the transcripts."
        )
    if empty_keys:
        diagnostics.add_warning(
            f"{len(empty_keys)} references have no words after normalisation, so each word of "
            f"their hypotheses is an insertion: {format_truncated_list(empty_keys, 3)}."
        )
    return references


def _predict_accents(
    classifier: AccentModel,
    data: DataDir,
    labels: Table,
    channel: int | None,
    threads: int,
    diagnostics: _Diagnostics,
) -> Table:
    """Return the predicted accents of the speakers who have no utterance in `labels`."""
    labelled_speakers = {data.utt2spk[key] for key in labels}
    unlabelled_data = data.select_utterances(
        key for key, speaker in data.utt2spk.items() if speaker not in labelled_speakers
    )
    if not unlabelled_data.utt2spk:
        logger.info("Every speaker has an accent, so --accent-model is not used.")
        return {}
    predictions, failures = predict_speaker_accents(
        classifier, unlabelled_data, set(labels.values()), channel, threads
    )
    diagnostics.failures += failures
    diagnostics.add_warning(
        f"The accent model labelled {len(predictions)} of {len(unlabelled_data.get_spk2utt())} "
        "speakers without an accent. The column predicted_speakers counts them."
    )
    return predictions


def _collect_hypotheses(
    system: EvaluatedSystem,
    data: DataDir,
    missing: MissingPolicy,
    channel: int | None,
    threads: int,
    diagnostics: _Diagnostics,
) -> Table:
    """Return the hypotheses of `system` for `data`, and report the utterances that lack one."""
    if isinstance(system, RecogniserSystem):
        output = system.transcribe_corpus(data, channel, threads)
    else:
        output = system.output
    diagnostics.failures += output.failures
    for warning in output.warnings:
        diagnostics.add_warning(warning)
    missing_keys = [key for key in data.utt2spk if key not in output.texts]
    if missing_keys:
        treatment = "are not scored" if missing == "skip" else "their words count as deletions"
        diagnostics.add_warning(
            f"{system.name}: {len(missing_keys)} of {len(data.utt2spk)} utterances have no "
            f"hypothesis, and {treatment}: {format_truncated_list(missing_keys, 3)}."
        )
    if missing_keys and missing == "fail" and isinstance(system, StoredSystem):
        is_minority = 2 * len(missing_keys) < len(data.utt2spk)
        if not (system.omits_empty_hypotheses and is_minority):
            message = (
                f"{system.name} lacks {len(missing_keys)} hypotheses. Add them, select a "
                "subset with --set or --fold, or give --missing empty or --missing skip."
            )
            diagnostics.failures.append(PyaccentError(message))
    return {key: output.texts[key] for key in data.utt2spk if key in output.texts}

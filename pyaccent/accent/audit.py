"""Checks for corpus faults that inflate accuracy: duplicate audio and channel confounds."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from pyaccent.accent.ridge import fit_ridge_classifiers
from pyaccent.arrays import Floats
from pyaccent.data.directory import DataDir
from pyaccent.data.recordings import Recording, list_recordings
from pyaccent.data.splits import assign_sets_and_folds, get_speaker_folds
from pyaccent.diarisation.speech_activity import compute_speech_margin
from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.feat.fingerprint import (
    FINGERPRINT_SAMPLE_RATE,
    compute_audio_fingerprint,
    find_matching_fingerprints,
)
from pyaccent.feat.frames import FrameOptions
from pyaccent.feat.plp import PlpComputer, PlpOptions
from pyaccent.feat.vad import detect_speech_frames, dilate_mask
from pyaccent.log import logger
from pyaccent.metrics.classification import evaluate_predictions
from pyaccent.metrics.weights import compute_capped_speaker_weights, compute_equal_speaker_weights
from pyaccent.runtime.jobs import Jobs

_MIN_UTTERANCE_SECONDS = 0.2
_MIN_FINGERPRINT_FRAMES = 25  # `audit_utterances` skips utterances under 0.2 s
_SPEECH_PADDING_FRAMES = 10  # between speech and what counts as background
_MIN_BACKGROUND_FRAMES = 10
_MIN_CONTROL_SPEAKERS_PER_ACCENT = 3
_CONTROL_RIDGE_PENALTY = 0.1
# The control classifier's whole confidence interval must exceed this fraction of the distance
# from chance to 100% for the corpus to have a channel confound.
_CONFOUND_THRESHOLD = 0.2
_MARGIN_QUANTILE = 0.02
_MARGIN_SAFETY_FACTOR = 1.5


@dataclass(frozen=True)
class UtteranceAudit:
    """The measurements of one utterance's audio."""

    fingerprint: str
    background: Floats | None  # the mean and standard deviation of the non-speech cepstra
    speech_margin: float | None  # the speech/music detector's typical log odds; positive for speech


def audit_utterances(
    data: DataDir, jobs: Jobs, margin_recording_count: int = 0
) -> dict[str, UtteranceAudit]:
    """Measure each readable utterance of `data` that has speech, and return the results by id.

    Only a random sample of `margin_recording_count` recordings gets a `speech_margin`.
    """
    audio_sources = list_recordings(data)
    plp = PlpComputer(PlpOptions(FrameOptions(float(FINGERPRINT_SAMPLE_RATE))))
    speakers = [data.utt2spk[next(iter(source.segments))] for source in audio_sources]
    weights = compute_capped_speaker_weights(speakers, np.ones(len(audio_sources)))
    priorities = (1 + np.random.default_rng(0).permutation(len(audio_sources))) / weights
    is_sampled = np.argsort(np.argsort(priorities, kind="stable")) < margin_recording_count
    tasks = list(zip(audio_sources, is_sampled, strict=True))
    results = jobs.map(functools.partial(_audit_recording, plp), tasks, "Auditing audio")
    return {key: audit for result in results for key, audit in result.items()}


def _audit_recording(plp: PlpComputer, task: tuple[Recording, bool]) -> dict[str, UtteranceAudit]:
    recording, needs_margin = task
    audits = {}
    for key, _, audio in recording.read_utterances_or_errors(FINGERPRINT_SAMPLE_RATE):
        if isinstance(audio, PyaccentError) or audio.seconds < _MIN_UTTERANCE_SECONDS:
            continue
        loudest_channel = int(np.vecdot(audio.samples, audio.samples).argmax())
        audio = audio.select_channel(loudest_channel).resample(FINGERPRINT_SAMPLE_RATE)
        cepstra, log_energy = plp(audio.samples[0])
        is_speech = detect_speech_frames(log_energy - np.log(plp.options.frames.window_size))
        if not is_speech.any():  # the feature steps drop and report it
            continue
        non_speech = cepstra[~dilate_mask(is_speech, _SPEECH_PADDING_FRAMES)]
        background = None
        if len(non_speech) >= _MIN_BACKGROUND_FRAMES:
            background = np.append(non_speech.mean(axis=0), non_speech.std(axis=0))
        speech_margin = compute_speech_margin(audio) if needs_margin else None
        audits[key] = UtteranceAudit(
            compute_audio_fingerprint(audio.samples[0]), background, speech_margin
        )
    return audits


def collect_fingerprints(data: DataDir, audited: Mapping[str, str], jobs: Jobs) -> set[str]:
    """Return the audio fingerprints of `data`, computing those that no audit has recorded.

    They let `pyaccent evaluate` exclude training speakers. Unlike a hash of an id, which anyone
    can guess, a fingerprint can be reproduced only from the recording.
    """
    known = {**data.get_table("utt2print"), **audited}
    unaudited = [key for key in data.utt2spk if key not in known]
    if unaudited and "wav.scp" in data.tables:
        audits = audit_utterances(data.select_utterances(unaudited), jobs)
        known |= {key: audit.fingerprint for key, audit in audits.items()}
    frame_counts = data.get_table("utt2num_frames")
    unreadable = [
        key
        for key in unaudited
        if key not in known and int(frame_counts.get(key, 0)) >= _MIN_FINGERPRINT_FRAMES
    ]
    if unreadable:
        raise PyaccentError(
            f"{data.path}: cannot read the audio of {format_truncated_list(unreadable)} to "
            "fingerprint it. Restore "
            "the files of wav.scp, or use the output of steps/audit_corpus.sh."
        )
    return {known.get(key, "-") for key in data.utt2spk} - {"-"}


def find_duplicates(data: DataDir, audits: Mapping[str, UtteranceAudit]) -> dict[str, str]:
    """Map each duplicate under another speaker id to the utterance that is kept.

    The kept one is that with an accent, then that with a transcript, then that with the lowest id.
    """
    accents = data.get_accents()
    texts = data.get_table("text") | data.get_table("partial_text")
    ranks = {key: (key not in accents, not texts.get(key), key) for key in audits}
    keys = list(audits)
    fingerprints = [audit.fingerprint for audit in audits.values()]
    pairs = (
        (keys[first], keys[second])
        for first, second in find_matching_fingerprints(fingerprints, fingerprints)
    )
    return {
        duplicate: original
        for duplicate, original in pairs
        if ranks[duplicate] > ranks[original] and data.utt2spk[duplicate] != data.utt2spk[original]
    }


def format_duplicates(duplicates: Mapping[str, str]) -> str:
    pairs = format_truncated_list(
        [f"{duplicate} = {original}" for duplicate, original in duplicates.items()]
    )
    return f"{len(duplicates)} recordings repeat another speaker's: {pairs}."


def detect_channel_confound(
    data: DataDir, audits: Mapping[str, UtteranceAudit]
) -> tuple[str, bool]:
    """Cross-validate, over speakers, a control classifier that sees only non-speech frames.

    Return a sentence with its accuracy, and whether that is far enough above chance to show that
    the accent labels are confounded with the recording channel.
    """
    accents = data.get_accents()
    backgrounds = {
        key: audit.background
        for key, audit in audits.items()
        if key in accents and audit.background is not None
    }
    names, labels = np.unique([accents[key] for key in backgrounds], return_inverse=True)
    speakers = [data.utt2spk[key] for key in backgrounds]
    if len(names) < 2 or len(set(speakers)) < _MIN_CONTROL_SPEAKERS_PER_ACCENT * len(names):
        return "Too few speakers leave pauses for a control classifier of backgrounds.", False

    folds = get_speaker_folds(data)
    if len({folds[speaker] for speaker in speakers}) < 2:  # as in one set of a corpus
        tables = {
            name: table
            for name, table in data.tables.items()
            if name not in ("spk2fold", "spk2set")
        }
        folds = get_speaker_folds(assign_sets_and_folds(replace(data, tables=tables), seed=0))
    fold_ids = np.array([folds[speaker] for speaker in speakers])
    training_masks = [fold_ids != fold_id for fold_id in np.unique(fold_ids)]
    vectors = np.array(list(backgrounds.values()))
    vectors /= vectors.std(axis=0) + 1e-6
    weights = compute_equal_speaker_weights(speakers, labels)
    matrices = fit_ridge_classifiers(
        lambda rows: vectors[rows],
        labels,
        training_masks,
        _CONTROL_RIDGE_PENALTY,
        threads=1,
        sample_weights=weights,
        variance_weights=weights,
    )
    predictions = np.zeros_like(labels)
    for is_training, matrix in zip(training_masks, matrices, strict=True):
        held_out_scores = vectors[~is_training] @ matrix[:, :-1].T + matrix[:, -1]
        predictions[~is_training] = held_out_scores.argmax(axis=1)

    result = evaluate_predictions(names[labels].tolist(), names[predictions].tolist(), speakers)
    low, high = result.balanced_interval
    finding = (
        f"A control classifier that hears only the pauses gets {result.balanced_accuracy:.1f}% "
        f"balanced accuracy ({low:.1f} to {high:.1f}); chance is {result.chance_accuracy:.1f}%."
    )
    has_confound = bool(
        low > result.chance_accuracy + _CONFOUND_THRESHOLD * (100 - result.chance_accuracy)
    )
    if has_confound:
        finding += (
            " So the labels follow the recording channel, and accuracy here overstates accuracy "
            "elsewhere. Record each accent in the same range of rooms and microphones."
        )
        logger.warning("%s", finding)
    else:
        logger.info("%s", finding)
    return finding, has_confound


def estimate_speech_margin_offset(audits: Mapping[str, UtteranceAudit]) -> float:
    """Return what to add to the speech/music detector's margins so that this corpus passes it."""
    speech_margins = [
        audit.speech_margin for audit in audits.values() if audit.speech_margin is not None
    ]
    low_margin = float(np.quantile(speech_margins or [0.0], _MARGIN_QUANTILE))
    return round(max(0.0, -low_margin) * _MARGIN_SAFETY_FACTOR, 2)

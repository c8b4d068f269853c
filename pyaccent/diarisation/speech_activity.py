"""Speech activity detection: from the detector's log odds to stretches of speech."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pyaccent.arrays import Floats, Ints, Mask
from pyaccent.diarisation.features import STEPS_PER_SECOND
from pyaccent.diarisation.models import RecordingAnalysis, load_builtin_models
from pyaccent.diarisation.viterbi import find_best_labels, find_label_runs
from pyaccent.io.audio_signal import AudioSignal

NONSPEECH = -1  # in arrays of speaker or cluster ids

_MAX_LOGIT = 5.0  # in magnitude; a larger bias therefore accepts every audible step
_MIN_AUDIBLE_LOG_ENERGY = 2.0  # noise with an RMS of about 3, in 16-bit sample units
_CHANGE_PENALTY = 3.0  # of a transition to or from speech
_CONFIDENT_MARGIN = -1.0
_MAX_FAINT_RUN_STEPS = STEPS_PER_SECOND
_FAINT_CONTEXT_STEPS = 3 * STEPS_PER_SECOND
_FAINT_ATTENUATION = 4.0  # in log energy, below the context's peak: 17 dB
_MAX_FAINT_LOGIT = 6.0
_MAX_BURST_GAP_STEPS = 2 * STEPS_PER_SECOND
_CONFIDENT_LOGIT = 2.0
_MIN_BURST_EVIDENCE = 30.0  # the sum over steps of the log odds above _CONFIDENT_LOGIT
_MIN_BURST_PROMINENCE = 1.5  # in log energy: 6.5 dB
_LEVEL_QUANTILE = 0.8
_MAX_REGION_PAUSE_STEPS = 4 * STEPS_PER_SECOND
_REGION_PADDING_STEPS = 12


def detect_speech_steps(
    analysis: RecordingAnalysis, log_odds_offset: float = 0.0, doubt_margin: float = 0.0
) -> Mask:
    """Return a mask of the speech steps.

    `log_odds_offset` is added to the log odds of audible steps. `doubt_margin` is added too,
    but is no evidence in `_remove_music_bursts`.
    """
    scores = _compute_scores(analysis, log_odds_offset + doubt_margin)
    labels = find_best_labels(np.column_stack([np.zeros_like(scores), scores]), _CHANGE_PENALTY)
    return _remove_music_bursts(labels == 1, scores - doubt_margin, analysis.log_energy)


def detect_confident_speech(analysis: RecordingAnalysis) -> Mask:
    """Return a mask of the speech steps, without doubtful ones such as breaths and faint clicks."""
    is_speech = detect_speech_steps(analysis, doubt_margin=_CONFIDENT_MARGIN)
    for start, end, label in find_label_runs(is_speech.astype(int)):
        if not label or end - start > _MAX_FAINT_RUN_STEPS:
            continue
        context = slice(max(0, start - _FAINT_CONTEXT_STEPS), end + _FAINT_CONTEXT_STEPS)
        attenuation = analysis.log_energy[context].max() - analysis.log_energy[start:end].max()
        peak_logit = analysis.speech_logits[start:end].max()
        if attenuation > _FAINT_ATTENUATION and peak_logit < _MAX_FAINT_LOGIT:
            is_speech[start:end] = False
    return is_speech


def _remove_music_bursts(is_speech: Mask, scores: Floats, log_energy: Floats) -> Mask:
    """Return `is_speech` without isolated, weak detections that are no louder than their context.

    Those are notes that resemble a voice. A doubtful sound in a quiet context is kept.
    """
    is_kept = is_speech.copy()
    group_labels = fill_pauses(np.where(is_speech, 0, NONSPEECH), _MAX_BURST_GAP_STEPS, 0)
    for start, end, label in find_label_runs(group_labels):
        if label == NONSPEECH:
            continue
        evidence = np.maximum(scores[start:end] - _CONFIDENT_LOGIT, 0).sum()
        preceding_energy = log_energy[max(0, start - _MAX_BURST_GAP_STEPS) : start]
        context = np.append(preceding_energy, log_energy[end : end + _MAX_BURST_GAP_STEPS])
        if evidence >= _MIN_BURST_EVIDENCE or len(context) < _MAX_BURST_GAP_STEPS:
            continue
        level = np.quantile(log_energy[start:end], _LEVEL_QUANTILE)
        if level - np.quantile(context, _LEVEL_QUANTILE) < _MIN_BURST_PROMINENCE:
            is_kept[start:end] = False
    return is_kept


def _compute_scores(analysis: RecordingAnalysis, bias: float) -> Floats:
    logits = analysis.speech_logits.clip(-_MAX_LOGIT, _MAX_LOGIT)
    return np.where(analysis.log_energy > _MIN_AUDIBLE_LOG_ENERGY, logits + bias, -_MAX_LOGIT)


def fill_pauses(speaker_ids: Ints, max_pause_steps: int, padding_steps: int) -> Ints:
    """Fill each speaker's pauses of up to `max_pause_steps`, and pad the speech beside other gaps.

    Padding stops at the middle of a gap between two speakers.
    """
    filled_ids = speaker_ids.copy()
    for start, end, speaker in find_label_runs(speaker_ids):
        if speaker != NONSPEECH:
            continue
        previous_speaker = speaker_ids[start - 1] if start > 0 else NONSPEECH
        next_speaker = speaker_ids[end] if end < len(speaker_ids) else NONSPEECH
        if previous_speaker == next_speaker and end - start <= max_pause_steps:
            filled_ids[start:end] = previous_speaker
            continue
        middle = (start + end) // 2
        if NONSPEECH in (previous_speaker, next_speaker):
            middle = start if previous_speaker == NONSPEECH else end
        filled_ids[start : min(start + padding_steps, middle)] = previous_speaker
        filled_ids[max(end - padding_steps, middle) : end] = next_speaker
    return filled_ids


def split_at_low_energy(
    log_energy: Floats, start: int, end: int, max_length: int
) -> Iterator[tuple[int, int]]:
    """Split the indices [start, end) at minima of `log_energy` into parts of <= `max_length`."""
    min_length = max_length // 3
    while end - start > max_length:
        search_start = start + min_length
        search_end = min(start + max_length, end - min_length)
        boundary = search_start + int(log_energy[search_start:search_end].argmin())
        yield start, boundary
        start = boundary
    yield start, end


def find_speech_regions(
    audio: AudioSignal, log_odds_offset: float = 0.0, threads: int = 1
) -> list[tuple[float, float]]:
    """Return the (start, end) seconds of the speech in the first channel of `audio`.

    Only stretches of over 4 s without speech are left out, so the one region of an ordinary
    utterance is (0, audio.seconds). A higher `log_odds_offset` accepts more sound as speech.
    """
    analysis = load_builtin_models().analyse_audio(audio, threads, with_speakers=False)
    is_speech = detect_speech_steps(analysis, log_odds_offset)
    if not is_speech.any():
        return []
    # Speech just outside both ends lets a short gap at either end be filled like a pause.
    labels = np.pad(np.where(is_speech, 0, NONSPEECH), 1)
    is_kept = fill_pauses(labels, _MAX_REGION_PAUSE_STEPS, _REGION_PADDING_STEPS)[1:-1] == 0
    return [
        (start / STEPS_PER_SECOND, min(end / STEPS_PER_SECOND, audio.seconds))
        for start, end, label in find_label_runs(is_kept.astype(int))
        if label and is_speech[start:end].any()
    ]


def compute_speech_margin(audio: AudioSignal) -> float:
    """Return the detector's typical log odds in the louder half of the first channel of `audio`.

    It is positive for speech. Otherwise its negative is the `log_odds_offset` that `audio` needs.
    """
    analysis = load_builtin_models().analyse_audio(audio, threads=1, with_speakers=False)
    is_loud = analysis.log_energy >= np.median(analysis.log_energy)
    return float(np.median(_compute_scores(analysis, 0.0)[is_loud]))

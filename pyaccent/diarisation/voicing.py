"""Labels from energy and pitch for clean utterances: speech frames, and speakers' genders."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from pyaccent.arrays import Floats, Mask
from pyaccent.data.directory import DataDir, Table
from pyaccent.data.recordings import Recording, list_recordings
from pyaccent.diarisation.features import DIARISATION_SAMPLE_RATE
from pyaccent.diarisation.viterbi import find_label_runs
from pyaccent.feat.frames import FrameExtractor, FrameOptions
from pyaccent.feat.pitch import PitchOptions, PitchTracker
from pyaccent.feat.vad import detect_speech_frames, dilate_mask
from pyaccent.io.audio_signal import Audio
from pyaccent.log import logger
from pyaccent.runtime.jobs import Jobs

LABEL_FRAMES_PER_SECOND = 100

_FRAME_OPTIONS = FrameOptions(float(DIARISATION_SAMPLE_RATE), snip_edges=False)
_PITCH_TRACKER = PitchTracker(PitchOptions(float(DIARISATION_SAMPLE_RATE), snip_edges=False))
_MIN_SAMPLES = DIARISATION_SAMPLE_RATE // 10
_MIN_VOICED_NCCF = 0.7
_MIN_VOICED_FRAMES = 8  # in a run of speech; clicks and breaths have fewer
_GAP_RADIUS_FRAMES = 10  # gaps of up to twice this, such as stop closures, are speech
_PITCH_UTTERANCES_PER_SPEAKER = 5
_GENDER_THRESHOLD_HZ = 165  # about half-way between male and female means


def select_loudest_channel(audio: Audio) -> Floats:
    """Return the 8 kHz samples of the channel of `audio` that has the most energy."""
    channels = audio.resample(DIARISATION_SAMPLE_RATE).samples
    return channels[np.vecdot(channels, channels).argmax()]


def label_speech_frames(samples: Floats) -> Mask:
    """Return a mask of the 10 ms frames of 8 kHz `samples` that are in a voiced run of energy."""
    is_active, nccf, _ = _analyse_frames(samples)
    is_voiced = is_active & (nccf >= _MIN_VOICED_NCCF)
    is_dilated = dilate_mask(is_active, _GAP_RADIUS_FRAMES)
    is_speech = np.zeros_like(is_active)
    for start, end, _ in find_label_runs(is_dilated.astype(int)):
        if is_voiced[start:end].sum() >= _MIN_VOICED_FRAMES:
            active_indices = start + np.flatnonzero(is_active[start:end])
            is_speech[active_indices[0] : active_indices[-1] + 1] = True
    return is_speech


def _analyse_frames(samples: Floats) -> tuple[Mask, Floats, Floats]:
    """Return each frame's energy VAD decision, NCCF, and pitch in Hz."""
    samples = np.pad(samples, (0, max(0, _MIN_SAMPLES - len(samples))))
    pitch_track = _PITCH_TRACKER(samples)
    _, energies = FrameExtractor(samples, _FRAME_OPTIONS).extract_frames(0, len(pitch_track))
    is_active = detect_speech_frames(np.log(energies / _FRAME_OPTIONS.window_size))
    nccf, pitch_hz = pitch_track[: len(is_active)].T
    return is_active, nccf, pitch_hz


def estimate_missing_genders(data: DataDir, jobs: Jobs) -> Table:
    """Return spk2gender, with f or m by median pitch for the speakers that it lacks."""
    known_genders = data.get_table("spk2gender")
    unlabelled_speakers = {
        speaker: utterance_ids
        for speaker, utterance_ids in data.get_spk2utt().items()
        if speaker not in known_genders
    }
    if not unlabelled_speakers:
        return known_genders
    sample = data.select_utterances(
        utterance_id
        for utterance_ids in unlabelled_speakers.values()
        for utterance_id in utterance_ids[:_PITCH_UTTERANCES_PER_SPEAKER]
    )
    pitch_parts = defaultdict(list)
    for results in jobs.map(_extract_voiced_pitch, list_recordings(sample), "Tracking pitch"):
        for utterance_id, pitch_hz in results:
            pitch_parts[data.utt2spk[utterance_id]].append(pitch_hz)
    logger.info(
        "%s: %d speakers have no gender, and are grouped by pitch.",
        data.path,
        len(unlabelled_speakers),
    )
    genders = dict(known_genders)
    for speaker, parts in pitch_parts.items():
        pitch_hz = np.concatenate(parts)
        median_pitch_hz = np.median(pitch_hz) if len(pitch_hz) else 0
        genders[speaker] = "m" if median_pitch_hz < _GENDER_THRESHOLD_HZ else "f"
    return genders


def _extract_voiced_pitch(recording: Recording) -> list[tuple[str, Floats]]:
    """Return each utterance's id and the pitch of its voiced frames, or of its most voiced one."""
    results = []
    for utterance_id, audio in recording.read_utterances(DIARISATION_SAMPLE_RATE):
        is_active, nccf, pitch_hz = _analyse_frames(select_loudest_channel(audio))
        min_nccf = min(_MIN_VOICED_NCCF, nccf[is_active].max(initial=-1))
        results.append((utterance_id, pitch_hz[is_active & (nccf >= min_nccf)]))
    return results

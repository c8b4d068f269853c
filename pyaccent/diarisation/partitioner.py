"""The partitioner: speech detection, then speaker clustering, then gender classification."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from pyaccent.arrays import Floats, Ints, Mask, compute_moving_average
from pyaccent.data.recordings import UtteranceSegment
from pyaccent.diarisation.clustering import cluster_speech_windows
from pyaccent.diarisation.features import STEPS_PER_SECOND
from pyaccent.diarisation.models import STEPS_PER_WINDOW, PartitionerModels, load_builtin_models
from pyaccent.diarisation.speech_activity import (
    NONSPEECH,
    detect_confident_speech,
    detect_speech_steps,
    fill_pauses,
    split_at_low_energy,
)
from pyaccent.diarisation.viterbi import find_label_runs
from pyaccent.errors import UsageError
from pyaccent.io.audio_signal import Audio, AudioSignal

MAX_TURN_SECONDS = 30

_BOUNDARY_SEARCH_STEPS = 4  # on each side of a speaker change
_ENERGY_SMOOTHING_STEPS = 5
_MAX_HESITATION_STEPS = 40  # a pause between isolated words
_MAX_ISOLATED_WORD_STEPS = 44  # of the two runs of speech around that pause


@dataclass(frozen=True)
class _TurnRules:
    max_pause_steps: int  # inside a turn
    padding_steps: int


_DIARISATION_RULES = _TurnRules(max_pause_steps=18, padding_steps=5)
_RECOGNITION_RULES = _TurnRules(max_pause_steps=40, padding_steps=13)
# For a recogniser, missing a word costs more than decoding some music.
_DOUBT_MARGIN = 1.0  # added to the detector's log odds


@dataclass(frozen=True)
class SpeakerTurn:
    """An interval of one speaker's speech."""

    start: float  # seconds
    end: float
    speaker: int  # from 0, in order of appearance
    gender: str  # m or f

    def extract_audio(self, audio: AudioSignal) -> Audio:
        """Return this turn's interval of `audio`, the whole recording."""
        return UtteranceSegment(self.start, self.end).extract_audio(audio)


@dataclass(frozen=True)
class Partitioner:
    """Divides a recording into speaker turns. Thread-safe."""

    models: PartitionerModels

    @classmethod
    def read(cls, directory: Path) -> Partitioner:
        return cls(PartitionerModels.read(directory))

    def __call__(
        self,
        audio: AudioSignal,
        threads: int = 1,
        num_speakers: int | None = None,
        for_recognition: bool = False,
    ) -> list[SpeakerTurn]:
        """Return the turns in the first channel of `audio`: sorted, disjoint, and at most 30 s.

        With `num_speakers`, there are that many speakers, unless the speech is too short for them.
        With `for_recognition`, the turns also cover doubtful sound, longer pauses and 0.5 s of
        padding. The speakers are the same.
        """
        if num_speakers is not None and num_speakers < 1:
            raise UsageError(f"num_speakers is {num_speakers}. Give 1 or more, or omit it.")
        analysis = self.models.analyse_audio(audio, threads)
        rules = _RECOGNITION_RULES if for_recognition else _DIARISATION_RULES
        is_speech = is_confident = detect_confident_speech(analysis)
        if for_recognition:
            is_speech = is_confident | detect_speech_steps(analysis, doubt_margin=_DOUBT_MARGIN)
        if not is_speech.any():
            return []
        window_speakers, speaker_embeddings = cluster_speech_windows(
            analysis,
            is_confident if is_confident.any() else is_speech,
            self.models.threshold,
            num_speakers,
        )
        speaker_ids = _label_steps(window_speakers, is_speech, analysis.log_energy)
        speaker_ids = _fill_hesitations(speaker_ids)
        speaker_ids = fill_pauses(speaker_ids, rules.max_pause_steps, rules.padding_steps)
        genders = [self.models.classify_gender(embedding) for embedding in speaker_embeddings]
        smoothed_energy = compute_moving_average(analysis.log_energy, _ENERGY_SMOOTHING_STEPS)
        # One step is spare, so that no difference of rounded times exceeds MAX_TURN_SECONDS.
        max_steps = MAX_TURN_SECONDS * STEPS_PER_SECOND - 1

        turns = []
        appearance_order: dict[int, int] = {}
        for run_start, run_end, speaker in find_label_runs(speaker_ids):
            if speaker == NONSPEECH or run_start / STEPS_PER_SECOND >= audio.seconds:
                continue
            speaker_index = appearance_order.setdefault(speaker, len(appearance_order))
            for start, end in split_at_low_energy(smoothed_energy, run_start, run_end, max_steps):
                start_time = start / STEPS_PER_SECOND
                end_time = min(end / STEPS_PER_SECOND, audio.seconds)
                turns.append(SpeakerTurn(start_time, end_time, speaker_index, genders[speaker]))
        return turns


def load_builtin_partitioner() -> Partitioner:
    """Return the partitioner that ships with the package."""
    return Partitioner(load_builtin_models())


def _label_steps(window_speakers: Ints, is_speech: Mask, log_energy: Floats) -> Ints:
    """Return each speech step's speaker, from the nearest labelled window, or else NONSPEECH.

    Each speaker change is moved to the quietest step near it, so that it does not cut a word.
    """
    labelled_windows = np.flatnonzero(window_speakers != NONSPEECH)
    speakers = window_speakers[labelled_windows]
    change_indices = np.flatnonzero(np.diff(speakers))
    boundaries = []
    for index in change_indices:
        previous_end = STEPS_PER_WINDOW * (labelled_windows[index] + 1)
        next_start = STEPS_PER_WINDOW * labelled_windows[index + 1]
        search = slice(previous_end - _BOUNDARY_SEARCH_STEPS, next_start + _BOUNDARY_SEARCH_STEPS)
        # Steps without speech rank below all others.
        costs = np.where(is_speech[search], log_energy[search], -np.inf)
        best_steps = np.flatnonzero(costs == costs.min())
        boundaries.append(search.start + best_steps[len(best_steps) // 2])
    turn_speakers = np.append(speakers[change_indices], speakers[-1])
    turn_indices = np.searchsorted(np.sort(boundaries), np.arange(len(is_speech)), "right")
    return np.where(is_speech, turn_speakers[turn_indices], NONSPEECH)


def _fill_hesitations(speaker_ids: Ints) -> Ints:
    """Fill the pauses between one speaker's isolated words, so that a slow reading is one turn."""
    filled_ids = speaker_ids.copy()
    runs = find_label_runs(speaker_ids)
    for previous_run, pause, next_run in zip(runs, runs[1:], runs[2:], strict=False):
        speech_start, _, previous_speaker = previous_run
        start, end, label = pause
        _, speech_end, next_speaker = next_run
        if (
            label == NONSPEECH
            and previous_speaker == next_speaker
            and end - start <= _MAX_HESITATION_STEPS
            and (start - speech_start) + (speech_end - end) <= _MAX_ISOLATED_WORD_STEPS
        ):
            filled_ids[start:end] = previous_speaker
    return filled_ids

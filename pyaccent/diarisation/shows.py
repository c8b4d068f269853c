"""Assembling synthetic broadcast shows from transcribed utterances, for end-to-end tests."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import soundfile

from pyaccent.arrays import Floats
from pyaccent.data.directory import DataDir
from pyaccent.data.recordings import list_recordings
from pyaccent.diarisation.music import sample_music_excerpt
from pyaccent.frontend.augment import generate_coloured_noise
from pyaccent.frontend.channels import find_speech_channels
from pyaccent.io.audio_signal import Audio
from pyaccent.runtime.threads import group_into_batches

_MAX_SPEAKERS_PER_SHOW = 6
_TURN_SECONDS = 20  # a speaker's utterances are joined into turns of about this length
_MIN_SPLIT_SECONDS = 10  # for a speaker's only utterance to become two turns
_SPLIT_PROBABILITY = 2 / 3
_MUSIC_PROBABILITY = 0.3  # for each gap between turns
_NOISE_PROBABILITY = 0.15  # for each gap without music
_NOISE_FLOOR = 4.0  # in 16-bit sample units


@dataclass(frozen=True)
class UtteranceClip:
    """All or part of an utterance. Intervals are in seconds from the start of the utterance."""

    utterance_id: str
    audio_interval: tuple[float, float]
    speech_interval: tuple[float, float]  # from the first word's start to the last word's end
    text: str


@dataclass(frozen=True)
class ShowPlan:
    path: Path  # of the WAV file to write
    seed: int
    data: DataDir  # the utterances that it uses
    turns: list[list[UtteranceClip]]


def make_utterance_clips(
    utterance_id: str, text: str, words: Sequence[str], word_times: Floats, seconds: float
) -> list[UtteranceClip]:
    """Return the whole utterance as a clip, followed by its two halves if it is long enough.

    `word_times` is (words, 2), in seconds, or empty if the utterance has no alignment. The split
    is at the longest pause in the middle third of the words.
    """
    if not words or len(word_times) != len(words):
        return [UtteranceClip(utterance_id, (0, seconds), (0, seconds), text)]
    starts, ends = word_times.T
    clips = [UtteranceClip(utterance_id, (0, seconds), (starts[0], ends[-1]), text)]
    third = len(words) // 3
    if seconds >= _MIN_SPLIT_SECONDS and third:
        pauses = starts[third : 2 * third] - ends[third - 1 : 2 * third - 1]
        split_index = third + int(pauses.argmax())
        pause_start = ends[split_index - 1]
        pause_end = starts[split_index]
        split_time = (pause_start + pause_end) / 2
        first_text = " ".join(words[:split_index])
        second_text = " ".join(words[split_index:])
        clips += [
            UtteranceClip(utterance_id, (0, split_time), (starts[0], pause_start), first_text),
            UtteranceClip(utterance_id, (split_time, seconds), (pause_end, ends[-1]), second_text),
        ]
    return clips


def plan_shows(
    data: DataDir, clips_by_utterance: dict[str, list[UtteranceClip]], output_directory: Path
) -> list[ShowPlan]:
    """Divide each region's speakers among shows at random, and shuffle each show's turns.

    The values of `clips_by_utterance` are results of `make_utterance_clips`.
    """
    rng = np.random.default_rng(0)
    regions = data.get_regions()
    turns_by_region: dict[str, dict[str, list[list[UtteranceClip]]]] = defaultdict(dict)
    for speaker, utterance_ids in data.get_spk2utt().items():
        speaker_clips = [
            clips_by_utterance[key] for key in utterance_ids if key in clips_by_utterance
        ]
        if speaker_clips:
            region = regions.get(utterance_ids[0], "")
            turns_by_region[region][speaker] = _group_into_turns(speaker_clips, rng)

    shows: list[ShowPlan] = []
    for _, turns_by_speaker in sorted(turns_by_region.items()):
        show_count = math.ceil(len(turns_by_speaker) / _MAX_SPEAKERS_PER_SHOW)
        for speakers in np.array_split(rng.permutation(list(turns_by_speaker)), show_count):
            turns = [turn for speaker in speakers for turn in turns_by_speaker[speaker]]
            show_data = data.select_utterances(clip.utterance_id for turn in turns for clip in turn)
            shuffled_turns = [turns[index] for index in rng.permutation(len(turns))]
            path = output_directory.absolute() / f"show{len(shows) + 1:04}.wav"
            shows.append(
                ShowPlan(path, len(shows), replace(show_data, locations={}), shuffled_turns)
            )
    return shows


def _group_into_turns(
    speaker_clips: list[list[UtteranceClip]], rng: np.random.Generator
) -> list[list[UtteranceClip]]:
    """Join one speaker's utterances into turns. A speaker's only utterance may be split in two."""
    _, *halves = speaker_clips[0]
    if len(speaker_clips) == 1 and halves and rng.random() < _SPLIT_PROBABILITY:
        return [[half] for half in halves]
    whole_clips = (clips[0] for clips in speaker_clips)
    return list(
        group_into_batches(whole_clips, lambda clip: int(clip.audio_interval[1]), _TURN_SECONDS)
    )


def write_show_audio(
    sample_rate: int, tracks: list[Audio], show: ShowPlan
) -> list[tuple[UtteranceClip, float, float]]:
    """Write `show.path`, with pauses, noise and excerpts of the music `tracks` between turns.

    Return each clip with the start and the end of its speech in the show, in seconds.
    """
    rng = np.random.default_rng(show.seed)
    utterance_samples = {}
    for recording in list_recordings(show.data):
        for utterance_id, audio in recording.read_utterances():
            resampled_audio = audio.resample(sample_rate)
            channel = find_speech_channels(resampled_audio)[0]
            utterance_samples[utterance_id] = resampled_audio.samples[channel]
    speech_level = float(np.median([samples.std() for samples in utterance_samples.values()]))
    parts: list[Floats] = []

    def append_gap(has_music: bool) -> None:
        parts.append(
            _NOISE_FLOOR * generate_coloured_noise(rng.uniform(0.2, 0.7), sample_rate, rng)
        )
        if has_music and tracks:
            track = tracks[rng.integers(len(tracks))]
            excerpt = sample_music_excerpt(track, rng.uniform(3, 8), sample_rate, rng)
            parts.append(speech_level * excerpt)
        elif rng.random() < _NOISE_PROBABILITY:
            parts.append(
                speech_level / 2 * generate_coloured_noise(rng.uniform(1, 3), sample_rate, rng)
            )
        parts.append(
            _NOISE_FLOOR * generate_coloured_noise(rng.uniform(0.1, 0.3), sample_rate, rng)
        )

    timed_clips = []
    for turn_index, turn in enumerate(show.turns):
        append_gap(has_music=turn_index == 0 or rng.random() < _MUSIC_PROBABILITY)
        for clip in turn:
            audio_start, audio_end = clip.audio_interval
            speech_start, speech_end = clip.speech_interval
            offset = sum(map(len, parts)) / sample_rate - audio_start
            sample_range = slice(round(audio_start * sample_rate), round(audio_end * sample_rate))
            parts.append(utterance_samples[clip.utterance_id][sample_range])
            timed_clips.append((clip, offset + speech_start, offset + speech_end))
    append_gap(has_music=True)
    show_samples = np.concatenate(parts).clip(-32768, 32767).astype(np.int16)
    soundfile.write(show.path, show_samples, sample_rate)
    return timed_clips

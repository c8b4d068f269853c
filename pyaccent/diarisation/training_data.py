"""The partitioner's training data, and random minibatches of it.

Audio is analysed once. Channels, reverberation and noise are then simulated on its mel energies,
which costs far less than on waveforms. Minibatches are (steps, batch, INPUT_DIM).
"""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass

import numpy as np

from pyaccent.arrays import Floats, Mask
from pyaccent.data.directory import DataDir
from pyaccent.data.recordings import Recording, list_recordings
from pyaccent.diarisation.features import (
    DIARISATION_SAMPLE_RATE,
    FRAMES_PER_SECOND,
    FRAMES_PER_STEP,
    MEL_CENTRES_HZ,
    NUM_MEL_BINS,
    compute_mel_energies,
    compute_network_input,
)
from pyaccent.diarisation.music import sample_music_excerpt
from pyaccent.diarisation.nonspeech import generate_melody, generate_noise, generate_tones
from pyaccent.diarisation.voicing import (
    LABEL_FRAMES_PER_SECOND,
    label_speech_frames,
    select_loudest_channel,
)
from pyaccent.errors import PyaccentError
from pyaccent.feat.vad import dilate_mask
from pyaccent.io.audio_signal import Audio
from pyaccent.runtime.jobs import Jobs

# A speaker at another speed counts as another speaker. The first is the original.
SPEED_FACTORS = 1.0, 0.84, 0.92, 1.09, 1.19
TRAINING_LEVEL = 1e5  # the mean mel energy of speech at an ordinary volume

_MAX_UTTERANCES = 4000
_MAX_UTTERANCES_PER_SPEAKER = 30
_MAX_UTTERANCE_SECONDS = 15.0
_NONSPEECH_CLIP_FRAMES = 500
_LOG_ENERGY_PER_DB = np.log(10) / 10
_MIN_ENERGY = 1e-7  # relative to a clip's level
_SPEAKER_PAUSE_FRAMES = 5  # kept on each side of the speech, in a speaker's frames
_EQUALISER_KNOTS_HZ = np.geomspace(100, 3800, 8)
_EQUALISER_BASIS = np.array(
    [np.interp(MEL_CENTRES_HZ, _EQUALISER_KNOTS_HZ, row) for row in np.eye(8)]
)


@dataclass(frozen=True)
class LabelledFrames:
    """Speech at one speed. Here and below, log energies are float16, relative to a clip's level."""

    log_energies: Floats  # (frames, NUM_MEL_BINS)
    is_speech: Mask  # (frames,)


@dataclass(frozen=True)
class TrainingSpeech:
    utterances: list[LabelledFrames]  # of all speakers, at all speeds
    speaker_frames: dict[str, list[Floats]]  # log energies without pauses, by SPEED_FACTORS


def sample_training_utterances(data: DataDir, rng: np.random.Generator) -> list[str]:
    """Return random utterance ids, capped for each speaker so that none dominates the models."""
    counts_by_speaker = Counter[str]()
    sampled_ids = []
    for utterance_id in rng.permutation(sorted(data.utt2spk)).tolist():
        speaker = data.utt2spk[utterance_id]
        counts_by_speaker[speaker] += 1
        if counts_by_speaker[speaker] <= _MAX_UTTERANCES_PER_SPEAKER:
            sampled_ids.append(utterance_id)
    return sampled_ids[:_MAX_UTTERANCES]


def extract_training_speech(data: DataDir, jobs: Jobs) -> TrainingSpeech:
    """Analyse and label each utterance of `data` that has speech, at each of SPEED_FACTORS."""
    utterances = []
    copies_by_speaker = defaultdict(list)
    for results in jobs.map(_extract_recording, list_recordings(data), "Extracting features"):
        for utterance_id, copies in results:
            utterances += copies
            copies_by_speaker[data.utt2spk[utterance_id]].append(copies)
    if not utterances:
        raise PyaccentError(f"{data.path} has no speech to train on. Check its audio.")
    speaker_frames = {
        speaker: [
            np.concatenate([_remove_pauses(utterance) for utterance in same_speed])
            for same_speed in zip(*copies, strict=True)
        ]
        for speaker, copies in copies_by_speaker.items()
    }
    return TrainingSpeech(utterances, speaker_frames)


def _extract_recording(recording: Recording) -> list[tuple[str, list[LabelledFrames]]]:
    results = []
    for utterance_id, audio in recording.read_utterances(DIARISATION_SAMPLE_RATE):
        samples = select_loudest_channel(audio)
        samples = samples[: round(_MAX_UTTERANCE_SECONDS * DIARISATION_SAMPLE_RATE)]
        labels = label_speech_frames(samples)
        if not labels.any():
            continue
        copies = []
        for speed in SPEED_FACTORS:
            perturbed = Audio(samples[None], round(speed * DIARISATION_SAMPLE_RATE))
            energies = compute_mel_energies(perturbed.resample(DIARISATION_SAMPLE_RATE).samples[0])
            source_times = (np.arange(len(energies)) + 0.5) * speed / FRAMES_PER_SECOND
            label_indices = (source_times * LABEL_FRAMES_PER_SECOND).astype(int)
            is_speech = labels.take(label_indices, mode="clip")
            log_energies = _compress_energies(energies, energies[is_speech].mean())
            copies.append(LabelledFrames(log_energies, is_speech))
        results.append((utterance_id, copies))
    return results


def _compress_energies(energies: Floats, level: float) -> Floats:
    return np.log(energies / max(level, _MIN_ENERGY) + _MIN_ENERGY).astype(np.float16)


def _remove_pauses(utterance: LabelledFrames) -> Floats:
    return utterance.log_energies[dilate_mask(utterance.is_speech, _SPEAKER_PAUSE_FRAMES)]


class MinibatchSampler:
    """Draws augmented examples of `speech`, with `nonspeech_clip_count` clips of other sounds.

    Half of those clips are excerpts of the music `tracks`, if there are any.
    """

    def __init__(
        self,
        speech: TrainingSpeech,
        tracks: list[Audio],
        nonspeech_clip_count: int,
        rng: np.random.Generator,
    ) -> None:
        self.rng = rng
        self._utterances = speech.utterances
        self._voices = [frames for copies in speech.speaker_frames.values() for frames in copies]
        voice_weights = np.sqrt([len(frames) for frames in self._voices])
        self._voice_probabilities = voice_weights / voice_weights.sum()
        seconds = _NONSPEECH_CLIP_FRAMES / FRAMES_PER_SECOND
        generators = generate_noise, generate_melody, generate_noise, generate_tones
        self._nonspeech_clips = []
        for index in range(nonspeech_clip_count):
            if tracks and index % 2:
                speed = 2 ** (rng.integers(-16, 17) / 24)  # this makes up for few tracks
                track = tracks[index // 2 % len(tracks)]
                samples = sample_music_excerpt(track, seconds, DIARISATION_SAMPLE_RATE, rng, speed)
            else:
                samples = generators[index // 2 % len(generators)](seconds, rng)
            energies = compute_mel_energies(samples)
            self._nonspeech_clips.append(_compress_energies(energies, energies.mean()))
        # Sixty seconds of white noise, whose spectrum is shaped as it is drawn.
        energies = compute_mel_energies(rng.normal(size=60 * DIARISATION_SAMPLE_RATE))
        self._stationary_noise = _compress_energies(energies, energies.mean())

    def draw_detection_batch(self, batch_size: int, frame_count: int) -> tuple[Floats, Mask]:
        """Return features of speech between and over other sounds, and (steps, batch) labels."""
        rng = self.rng
        speech = np.full((frame_count, batch_size, NUM_MEL_BINS), -np.inf, np.float32)
        is_speech = np.zeros((frame_count, batch_size), bool)
        sound_gains_db = np.tile(rng.normal(-3, 7, batch_size), (frame_count, 1))
        noise_gains = np.ones((frame_count, batch_size, 1), np.float32)
        for item in range(batch_size):
            if rng.random() < 0.4:  # the noise floor drops for a while, as at an edit
                start, end = np.sort(rng.integers(frame_count, size=2))
                noise_gains[start:end, item] = 10 ** rng.uniform(-4, -1)
            if item % 5 == 0:
                continue  # no speech
            is_sound_in_gaps = rng.random() < 0.35
            mean_gap_frames = 150 if is_sound_in_gaps else 40
            self._insert_speech(speech[:, item], is_speech[:, item], mean_gap_frames)
            if is_sound_in_gaps:
                sound_gains_db[np.isfinite(speech[:, item, 0]), item] = -80
            else:
                sound_gains_db[:, item] = -rng.uniform(-5, 20) if rng.random() < 0.55 else -80
        speech += self._draw_equalisers(batch_size, 4)
        sounds = self._draw_crops(self._nonspeech_clips, batch_size, frame_count)
        sounds += (_LOG_ENERGY_PER_DB * sound_gains_db[..., None]).astype(np.float32)
        sounds += self._draw_equalisers(batch_size, 6)
        energies = self._add_reverberation(np.exp(speech)) + np.exp(sounds)
        floor_snrs_db = np.where(
            rng.random(batch_size) < 0.2,
            rng.uniform(-3, 15, batch_size),
            rng.uniform(15, 60, batch_size),
        )
        energies += noise_gains * self._draw_stationary_noise(frame_count, floor_snrs_db)
        energies *= np.exp(self._draw_bands(batch_size))
        energies *= 10 ** rng.uniform(2.5, 7, (batch_size, 1)).astype(np.float32)
        return compute_network_input(energies), is_speech[::FRAMES_PER_STEP]

    def _insert_speech(self, log_energies: Floats, is_speech: Mask, mean_gap_frames: int) -> None:
        """Write random utterances and their labels into `log_energies` and `is_speech`.

        To imitate hesitant readers, some items are slowed down, or have only word-length excerpts.
        """
        rng = self.rng
        tempo = rng.uniform(0.45, 1) if rng.random() < 0.4 else 1.0
        has_isolated_words = rng.random() < 0.3
        start = int(rng.integers(-len(is_speech) // 3, len(is_speech) // 3))
        while start < len(is_speech):
            utterance = self._utterances[rng.integers(len(self._utterances))]
            speech_indices = np.flatnonzero(utterance.is_speech)
            if has_isolated_words:
                first = rng.choice(speech_indices)
                last = min(first + rng.integers(10, 35), speech_indices[-1])
            else:
                first = rng.integers(speech_indices[0] + 1)
                last = rng.integers(speech_indices[-1], len(utterance.is_speech))
            sources = np.arange(first, last + 0.5, tempo).astype(int)
            targets = start + np.arange(len(sources))
            is_inside = (targets >= 0) & (targets < len(is_speech))
            gain = rng.normal(0, 4) * _LOG_ENERGY_PER_DB
            log_energies[targets[is_inside]] = utterance.log_energies[sources[is_inside]] + gain
            is_speech[targets[is_inside]] = utterance.is_speech[sources[is_inside]]
            start += len(sources) + int(rng.exponential(mean_gap_frames))

    def draw_speaker_batch(self, pair_count: int, frame_count: int) -> Floats:
        """Return features of two crops each of up to `pair_count` voices: items 2i and 2i + 1.

        As in a call, a pair shares its channel, and all pairs may share much of theirs.
        """
        rng = self.rng
        pair_count = min(pair_count, len(self._voices))
        batch_size = 2 * pair_count
        indices = rng.choice(len(self._voices), pair_count, False, self._voice_probabilities)
        crops = [self._draw_crop(self._voices[index], frame_count) for index in indices.repeat(2)]
        speech = np.stack(crops, axis=1, dtype=np.float32)
        speech += self._draw_equalisers(1, 3)
        speech += self._draw_equalisers(pair_count, rng.uniform(0, 3)).repeat(2, axis=0)
        speech += self._draw_equalisers(batch_size, 2.5)
        energies = self._add_reverberation(np.exp(speech), repeat_count=2)
        sound_snrs_db = np.where(
            rng.random(batch_size) < 0.15, rng.uniform(5, 25, batch_size), np.inf
        )
        sounds = self._draw_crops(self._nonspeech_clips, batch_size, frame_count)
        sounds -= _LOG_ENERGY_PER_DB * sound_snrs_db[:, None]
        energies += np.exp(sounds)
        floor_snrs_db = rng.uniform(15, 55, pair_count).repeat(2) + rng.normal(0, 5, batch_size)
        energies += self._draw_stationary_noise(frame_count, floor_snrs_db)
        if rng.random() < 0.6:
            energies *= np.exp(self._draw_bands(1))
        else:
            energies *= np.exp(self._draw_bands(pair_count).repeat(2, axis=0))
        return compute_network_input(TRAINING_LEVEL * energies)

    def _draw_crop(self, frames: Floats, frame_count: int) -> Floats:
        """Return `frame_count` consecutive rows of `frames`, repeating them if they are fewer."""
        start = self.rng.integers(max(1, len(frames) - frame_count))
        return frames.take(np.arange(start, start + frame_count), axis=0, mode="wrap")

    def _draw_crops(self, clips: list[Floats], batch_size: int, frame_count: int) -> Floats:
        indices = self.rng.integers(len(clips), size=batch_size)
        crops = [self._draw_crop(clips[index], frame_count) for index in indices]
        return np.stack(crops, axis=1, dtype=np.float32)

    def _draw_equalisers(self, count: int, stddev_db: float) -> Floats:
        """Return (count, NUM_MEL_BINS) smooth random log gains."""
        knot_gains_db = self.rng.normal(0, stddev_db, (count, len(_EQUALISER_BASIS)))
        return (_LOG_ENERGY_PER_DB * knot_gains_db @ _EQUALISER_BASIS).astype(np.float32)

    def _draw_bands(self, count: int) -> Floats:
        """Return (count, NUM_MEL_BINS) log gains. Half are flat, and half are telephone bands."""
        low_hz = self.rng.uniform(100, 380, (count, 1))
        high_hz = self.rng.uniform(3000, 3900, (count, 1))
        order = self.rng.uniform(2, 8, (count, 1))
        attenuation = np.log1p((low_hz / MEL_CENTRES_HZ) ** (2 * order))
        attenuation += np.log1p((MEL_CENTRES_HZ / high_hz) ** (10 * order))
        return (-attenuation * (self.rng.random((count, 1)) < 0.5)).astype(np.float32)

    def _draw_stationary_noise(self, frame_count: int, snrs_db: Floats) -> Floats:
        """Return the energies of noise of a random colour, with an item for each of `snrs_db`."""
        count = len(snrs_db)
        slopes = self.rng.uniform(0, 2.5, (count, 1))
        gains = np.exp(self._draw_equalisers(count, 3)) * MEL_CENTRES_HZ**-slopes
        white_spectrum = np.exp(self._stationary_noise[:100], dtype=np.float32).mean(axis=0)
        gains /= (gains * white_spectrum).mean(axis=1, keepdims=True)
        gains *= 10 ** (-snrs_db[:, None] / 10)
        noise = self._draw_crops([self._stationary_noise], count, frame_count)
        return np.exp(noise) * gains.astype(np.float32)

    def _add_reverberation(self, energies: Floats, repeat_count: int = 1) -> Floats:
        """Add an exponential tail to a quarter of the items. `repeat_count` items share a room."""
        room_count = energies.shape[1] // repeat_count
        rt60_frames = self.rng.uniform(0.15, 0.8, room_count) * FRAMES_PER_SECOND
        decays = 10 ** (-6 / rt60_frames)
        gains = self.rng.uniform(0, 1, room_count) * (self.rng.random(room_count) < 0.25)
        gains = (gains * (1 - decays)).astype(np.float32).repeat(repeat_count)[:, None]
        decays = decays.astype(np.float32).repeat(repeat_count)[:, None]
        tail = np.zeros_like(energies[0])
        for frame in energies:
            next_tail = decays * tail + gains * frame + _MIN_ENERGY**2  # no subnormal numbers
            frame += tail
            tail = next_tail
        return energies

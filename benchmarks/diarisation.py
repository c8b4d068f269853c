"""Measures the partitioner's diarisation error with NIST's md-eval, and its speech detection."""

from __future__ import annotations

import argparse
import functools
import itertools
import re
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
from scipy import signal

from pyaccent.arrays import Floats
from pyaccent.corpora.registry import read_corpus
from pyaccent.data.directory import DataDir
from pyaccent.data.recordings import list_recordings
from pyaccent.data.splits import assign_sets_and_folds
from pyaccent.diarisation.features import DIARISATION_SAMPLE_RATE
from pyaccent.diarisation.music import read_music_tracks, sample_music_excerpt
from pyaccent.diarisation.partitioner import Partitioner, load_builtin_partitioner
from pyaccent.diarisation.shows import make_utterance_clips, plan_shows, write_show_audio
from pyaccent.diarisation.viterbi import find_label_runs
from pyaccent.diarisation.voicing import (
    LABEL_FRAMES_PER_SECOND,
    label_speech_frames,
    select_loudest_channel,
)
from pyaccent.frontend.augment import generate_coloured_noise
from pyaccent.io.audio import find_audio, read_audio
from pyaccent.io.audio_signal import Audio

_RATE = DIARISATION_SAMPLE_RATE
_MAX_SHOWS = 16  # for each corpus
_SPEAKERS_PER_TELEPHONE_CALL = 15
_MAX_SEGMENTS_PER_BRIEF_TURN = 3
_MAX_SECONDS_PER_SPEAKER = 90
_FFT_SIZE = 64  # for a speaker's long-term spectrum
_MAX_EQUALISER_GAIN = 10.0
_TELEPHONE_BAND_HZ = 300, 3400
_TELEPHONE_RMS = 2000
_SNRS_DB = 10, 0
_NONSPEECH_SECONDS = 30
_MD_EVAL_FIELDS = "SCORED SPEAKER", "MISSED SPEAKER", "FALARM SPEAKER", "SPEAKER ERROR"


class Segment(NamedTuple):
    start: float  # seconds
    end: float
    speaker: str


def read_rttm(path: Path) -> list[Segment]:
    rows = [line.split() for line in path.read_text().splitlines()]
    return [Segment(float(row[3]), float(row[3]) + float(row[4]), row[7]) for row in rows]


def write_rttm(path: Path, segments: list[Segment]) -> None:
    path.write_text(
        "".join(
            f"SPEAKER {path.stem} 1 {start:.3f} {end - start:.3f} <NA> <NA> {speaker} <NA> <NA>\n"
            for start, end, speaker in segments
        )
    )


@functools.lru_cache(3)
def read_samples(path: Path) -> Floats:
    return select_loudest_channel(read_audio(path, _RATE))


def select_speakers(source: Path, set_name: str) -> DataDir:
    """Return the set `set_name` of the corpus at `source`, without accents or regions."""
    data = assign_sets_and_folds(read_corpus(source), seed=0)
    speaker_sets = data.tables["spk2set"]
    data = data.select_utterances(
        key for key, speaker in data.utt2spk.items() if speaker_sets[speaker] == set_name
    )
    return replace(data, tables=data.tables | {"spk2region": {}})


def assemble_shows(data: DataDir, tracks: list[Audio], directory: Path) -> None:
    """Write shows as the recipe does, each with an RTTM file. Runs of speech stand for words."""
    clips_by_utterance = {}
    for recording in list_recordings(data):
        for key, audio in recording.read_utterances(_RATE):
            labels = label_speech_frames(select_loudest_channel(audio)).astype(int)
            runs = [(start, end) for start, end, label in find_label_runs(labels) if label]
            if runs:
                times = np.array(runs) / LABEL_FRAMES_PER_SECOND
                words = [""] * len(runs)
                clips_by_utterance[key] = make_utterance_clips(key, "", words, times, audio.seconds)
    for show in plan_shows(data, clips_by_utterance, directory)[:_MAX_SHOWS]:
        segments = [
            Segment(start, end, data.utt2spk[clip.utterance_id])
            for clip, start, end in write_show_audio(_RATE, tracks, show)
        ]
        write_rttm(show.path.with_suffix(".rttm"), segments)


def assemble_telephone_calls(paths: list[Path], directory: Path) -> None:
    """Shuffle the speakers of the recordings `paths` into calls of brief turns on one line."""
    rng = np.random.default_rng(0)
    clips_by_speaker = defaultdict(list)
    for path in paths:
        samples = read_samples(path)
        for start, end, speaker in read_rttm(path.with_suffix(".rttm")):
            clip = samples[round(start * _RATE) : round(end * _RATE)]
            clips_by_speaker[f"{path.stem}-{speaker}"].append(clip)
    call_count = max(1, round(len(clips_by_speaker) / _SPEAKERS_PER_TELEPHONE_CALL))
    for index, speakers in enumerate(np.array_split(list(clips_by_speaker), call_count)):
        turns = [
            (speaker, turn)
            for speaker in speakers
            for turn in _draw_brief_turns(_equalise_clips(clips_by_speaker[speaker]), rng)
        ]
        parts: list[Floats] = []
        segments = []
        for turn_index in rng.permutation(len(turns)):
            speaker, turn = turns[turn_index]
            for clip in turn:
                parts += [np.zeros(round(rng.uniform(0.1, 0.6) * _RATE)), clip]
                end = sum(map(len, parts)) / _RATE
                segments.append(Segment(end - len(clip) / _RATE, end, speaker))
        samples = np.concatenate(parts)
        samples += rng.normal(0, 0.01 * _TELEPHONE_RMS, len(samples))
        band_pass = signal.butter(4, _TELEPHONE_BAND_HZ, "bandpass", fs=_RATE, output="sos")
        samples = signal.sosfilt(band_pass, samples).clip(-32768, 32767).astype(np.int16)
        path = directory / f"call{index + 1}.wav"
        soundfile.write(path, samples, _RATE, "GSM610")
        write_rttm(path.with_suffix(".rttm"), segments)


def _equalise_clips(clips: list[Floats]) -> list[Floats]:
    """Give one speaker's `clips` a standard level and long-term spectrum, to hide their channel."""
    samples = np.concatenate(clips)
    frames = np.resize(samples, (len(samples) // _FFT_SIZE, _FFT_SIZE)) * np.hanning(_FFT_SIZE)
    power = np.mean(np.abs(np.fft.rfft(frames)) ** 2, axis=0)
    frequencies = np.fft.rfftfreq(_FFT_SIZE, 1 / _RATE)
    gains = (power * (1 + (frequencies / 500) ** 2)) ** -0.5
    gains = np.minimum(gains / np.median(gains), _MAX_EQUALISER_GAIN)
    taps = signal.firwin2(_FFT_SIZE + 1, frequencies, gains, fs=_RATE)
    clips = [signal.convolve(clip, taps, "same") for clip in clips]
    scale = _TELEPHONE_RMS / np.concatenate(clips).std()
    return [scale * clip for clip in clips]


def _draw_brief_turns(clips: list[Floats], rng: np.random.Generator) -> Iterator[list[Floats]]:
    """Yield turns of a few of `clips` in random order, up to _MAX_SECONDS_PER_SPEAKER in all."""
    shuffled_clips = (clips[index] for index in rng.permutation(len(clips)))
    sample_count = 0
    while sample_count < _MAX_SECONDS_PER_SPEAKER * _RATE:
        clip_count = 1 + int(rng.integers(_MAX_SEGMENTS_PER_BRIEF_TURN))
        turn = list(itertools.islice(shuffled_clips, clip_count))
        if not turn:
            return
        sample_count += sum(map(len, turn))
        yield turn


def list_scored_recordings(directory: Path) -> list[Path]:
    return [path for path in find_audio(directory) if path.with_suffix(".rttm").exists()]


def print_diarisation_errors(
    name: str, paths: list[Path], partitioner: Partitioner, work_directory: Path
) -> None:
    """Print a row of md-eval's errors for the recordings `paths`, in per cent of their speech."""
    total_seconds = np.zeros(len(_MD_EVAL_FIELDS))
    reference_count = 0
    hypothesis_count = 0
    for path in paths:
        audio = read_audio(path, _RATE)
        segments = [Segment(turn.start, turn.end, str(turn.speaker)) for turn in partitioner(audio)]
        reference_path = path.with_suffix(".rttm")
        hypothesis_path = work_directory / reference_path.name
        write_rttm(hypothesis_path, segments)
        command = ["sctk", "md-eval", "-c", "0.25", "-r", reference_path, "-s", hypothesis_path]
        report = subprocess.check_output(list(map(str, command)), text=True)
        total_seconds += [
            float(re.findall(rf"{field} TIME =\s*([0-9.]+)", report)[0])
            for field in _MD_EVAL_FIELDS
        ]
        reference_count += len({segment.speaker for segment in read_rttm(reference_path)})
        hypothesis_count += len({segment.speaker for segment in segments})
    errors = 100 * total_seconds[1:] / total_seconds[0]
    cells = [f"{value:.1f}" for value in (*errors, errors.sum())]
    print(name, len(paths), reference_count, hypothesis_count, *cells, sep="\t", flush=True)


def print_detection_rates(paths: list[Path], tracks: list[Audio], partitioner: Partitioner) -> None:
    """Print how much of the speech of `paths` is kept under other sounds, and of those alone."""
    rng = np.random.default_rng(0)
    sounds = {
        "noise": [generate_coloured_noise(_NONSPEECH_SECONDS, _RATE, rng) for _ in range(10)],
        "music": [sample_music_excerpt(track, _NONSPEECH_SECONDS, _RATE, rng) for track in tracks],
    }

    def print_row(name: str, examples: list[tuple[Floats, list[Segment]]]) -> None:
        kept_seconds = np.zeros(2)
        for samples, segments in examples:
            audio = Audio(samples.astype(np.float32)[None], _RATE)
            kept_seconds += [
                sum(
                    max(0, min(turn.end, segment.end) - max(turn.start, segment.start))
                    for turn in partitioner(audio, for_recognition=for_recognition)
                    for segment in segments
                )
                for for_recognition in (False, True)
            ]
        seconds = sum(end - start for _, segments in examples for start, end, _ in segments)
        print(name, *(f"{100 * value / seconds:.1f}" for value in kept_seconds), sep="\t")

    print("\nsound\tin turns (%)\tin turns for recognition (%)")
    for name, clips in sounds.items():
        if not clips:
            continue
        print_row(name, [(3000 * clip, [Segment(0, len(clip) / _RATE, "")]) for clip in clips])
        for snr_db in _SNRS_DB:
            examples = []
            for index, clip in enumerate(clips):
                path = paths[index % len(paths)]
                samples, segments = _draw_excerpt(path, len(clip), rng)
                speech_power = np.sum(samples**2.0) / sum(end - start for start, end, _ in segments)
                gain = np.sqrt(speech_power / _RATE * 10 ** (-snr_db / 10))
                examples.append((samples + gain * clip, segments))
            print_row(f"speech with {name} at {snr_db} dB", examples)


def _draw_excerpt(
    path: Path, sample_count: int, rng: np.random.Generator
) -> tuple[Floats, list[Segment]]:
    """Return `sample_count` samples of `path` from a random segment's start, and their segments."""
    segments = read_rttm(path.with_suffix(".rttm"))
    offset = segments[rng.integers(len(segments) // 2 + 1)].start
    seconds = sample_count / _RATE
    samples = read_samples(path)[round(offset * _RATE) :][:sample_count]
    return np.pad(samples, (0, sample_count - len(samples))), [
        Segment(start - offset, min(end - offset, seconds), speaker)
        for start, end, speaker in segments
        if offset <= start < offset + seconds
    ]


def main() -> None:
    parser = argparse.ArgumentParser("benchmarks/run.sh diarisation", description=__doc__)
    parser.add_argument("--calls", type=Path, help="directory of recordings, each with NAME.rttm")
    parser.add_argument("--corpora", type=Path, nargs="+", default=[], help="to assemble shows of")
    parser.add_argument("--set", default="test", help="the corpora's set: train, dev or test")
    parser.add_argument("--music", type=Path, help="directory of music; every second file is used")
    parser.add_argument("--partitioner", type=Path, help="default: the built-in one")
    args = parser.parse_args()
    partitioner = (
        Partitioner.read(args.partitioner) if args.partitioner else load_builtin_partitioner()
    )
    tracks = read_music_tracks(args.music, for_training=False, max_rate=_RATE)
    print("set\trecordings\tspeakers\tfound\tmissed\tfalse alarm\tconfused\tdiarisation error")
    with tempfile.TemporaryDirectory() as temporary_name:
        work_directory = Path(temporary_name)

        def evaluate_on_one_line(name: str, paths: list[Path]) -> None:
            directory = Path(tempfile.mkdtemp(dir=work_directory))
            assemble_telephone_calls(paths, directory)
            call_paths = list_scored_recordings(directory)
            print_diarisation_errors(f"{name}, one line", call_paths, partitioner, work_directory)

        calls = list_scored_recordings(args.calls) if args.calls else []
        for path in calls:
            print_diarisation_errors(path.stem, [path], partitioner, work_directory)
        if calls:
            evaluate_on_one_line(args.calls.name, calls)
        for source in args.corpora:
            directory = Path(tempfile.mkdtemp(dir=work_directory))
            assemble_shows(select_speakers(source, args.set), tracks, directory)
            shows = list_scored_recordings(directory)
            print_diarisation_errors(source.name, shows, partitioner, work_directory)
            evaluate_on_one_line(source.name, shows)
    if calls:
        print_detection_rates(calls, tracks, partitioner)


if __name__ == "__main__":
    main()

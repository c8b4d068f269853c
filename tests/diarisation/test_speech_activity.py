"""The separation of synthetic speech from silence, noise, tones and music."""

import numpy as np
import pytest

from pyaccent.diarisation.music import find_installed_music, read_music_tracks
from pyaccent.diarisation.partitioner import load_builtin_partitioner
from pyaccent.diarisation.speech_activity import compute_speech_margin, find_speech_regions
from pyaccent.frontend.augment import generate_coloured_noise
from pyaccent.io.audio import read_audio
from pyaccent.io.audio_signal import Audio
from tests.espeak import synthesise_sentence
from tests.support import ROOT, write_wav

RATE = 8000


def make_audio(samples):
    return Audio(samples.astype("f4")[None], RATE)


def measure_coverage(turns, start, end):
    """Return the fraction of the interval from `start` to `end` that is in `turns`."""
    overlaps = (min(turn.end, end) - max(turn.start, start) for turn in turns)
    return sum(max(0, overlap) for overlap in overlaps) / (end - start)


@pytest.fixture(scope="module")
def music():
    """Forty seconds with unit variance of each track that the built-in models have not seen."""
    if not find_installed_music():
        pytest.skip("Debian's asterisk-moh-opsound-wav is not installed")
    tracks = read_music_tracks(find_installed_music(), for_training=False)
    excerpts = [track.samples[0, 10 * RATE : 50 * RATE] for track in tracks]
    return [excerpt / excerpt.std() for excerpt in excerpts]


def test_silence_noise_tones_and_music_have_no_speech(music):
    rng = np.random.default_rng(0)
    times = np.arange(6 * RATE) / RATE
    pitches = np.repeat(220 * 2 ** (rng.integers(12, size=12) / 12), RATE // 2)
    notes = sum(np.sin(2 * np.pi * order * pitches * times) / order for order in range(1, 6))
    signals = {
        "silence": 0 * times,
        "white noise": rng.normal(size=len(times)),
        "bursts": generate_coloured_noise(6, RATE, rng) * (times % 0.4 < 0.2),
        "beeps": np.sin(6000 * times) * (times % 0.5 < 0.25),
        "melody": notes * (1 - times % 0.5),
    } | {f"track {index}": excerpt for index, excerpt in enumerate(music)}
    for name, samples in signals.items():
        audio = make_audio(2000 * samples)
        assert find_speech_regions(audio) == [], name
        assert load_builtin_partitioner()(audio, for_recognition=True) == [], name


def test_a_sentence_between_music_is_found_and_classified(cli, music):
    sentence = synthesise_sentence()
    level = sentence.std()
    samples = np.concatenate([level * music[0], sentence, level * music[1]])
    sentence_end = 40 + len(sentence) / RATE
    ((start, end),) = find_speech_regions(make_audio(samples))
    assert (start, end) == pytest.approx((40, sentence_end), abs=1)
    turns = load_builtin_partitioner()(make_audio(samples), for_recognition=True)
    assert measure_coverage(turns, 40.2, sentence_end - 0.5) == pytest.approx(1)

    model_path = ROOT / "tests/accent/stored/4"
    (row,) = cli("classify", model_path, write_wav("buried.wav", samples.astype("i2"))).rows
    assert row["accent"] != "no-speech"


@pytest.mark.parametrize("snr_db", [5, 0])
def test_speech_under_noise_or_music_is_kept(music, snr_db):
    speech = np.tile(synthesise_sentence(), 2)
    rng = np.random.default_rng(0)
    noises = rng.normal(size=len(speech)), generate_coloured_noise(40, RATE, rng)
    for sound in (*noises, *music):
        audio = make_audio(speech + speech.std() * 10 ** (-snr_db / 20) * sound[: len(speech)])
        assert find_speech_regions(audio) == [(0, audio.seconds)]
        turns = load_builtin_partitioner()(audio, for_recognition=True)
        assert measure_coverage(turns, 0.2, audio.seconds - 0.5) > 0.95


def test_leniency_accepts_other_sounds_but_not_silence():
    noise = make_audio(np.random.default_rng(0).normal(0, 1000, 6 * RATE))
    margin = compute_speech_margin(noise)
    assert margin < 0 < compute_speech_margin(make_audio(synthesise_sentence()))
    assert find_speech_regions(noise, log_odds_offset=-1.5 * margin) == [(0, 6)]
    assert find_speech_regions(make_audio(np.zeros(6 * RATE)), log_odds_offset=100) == []


@pytest.mark.parametrize(
    ("name", "start", "end"), [("between-music.mp3", 26.5, 31.5), ("white-noise-5db.flac", 2, 18)]
)
def test_real_speech_beside_music_or_under_noise_is_kept(formats, name, start, end):
    audio = read_audio(formats / "audio/buried" / name)
    turns = load_builtin_partitioner()(audio, for_recognition=True)
    assert measure_coverage(turns, start, end) > 0.95
    assert find_speech_regions(audio)

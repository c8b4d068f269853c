"""Whisper tiny on silence, noise, music, reversed speech and speech without pauses.

The speech is synthetic, except in the tests that use the `formats` fixture.
"""

import itertools
import subprocess
from collections import Counter

import kaldialign
import numpy as np
import pytest

import pyaccent
from pyaccent.errors import UsageError
from pyaccent.io.audio import FULL_SCALE, read_audio
from pyaccent.lang.text import normalise_text
from pyaccent.neural.checkpoint import Checkpoint
from pyaccent.neural.whisper_search import WhisperSearch

RATE = 16000
SENTENCES = [
    "the old man carried a glass of water down to the river on Thursday morning",
    "please remember to bring your computer and your telephone to the meeting",
    "our company reported that international sales increased during the second quarter",
    "the children were playing football in the garden behind the house",
    "I would like to know whether the train will arrive before midnight",
    "she opened the window because the weather was beautiful",
    "the government announced a new program for university students",
    "nobody expected that the president would answer every question",
    "we decided to visit the museum after breakfast",
    "the doctor explained that exercise is important for everybody",
    "my brother bought a yellow bicycle for his daughter",
    "thank you very much for listening to this story",
]


@pytest.fixture(scope="module")
def model(whisper):
    return pyaccent.load_whisper(whisper)


@pytest.fixture
def speak(require):
    """A function from text to the samples of espeak-ng, without silence at either end."""
    require("espeak-ng")

    def synthesise(text):
        subprocess.run(["espeak-ng", "-v", "en-us", "-s", "155", "-w", "a.wav", text], check=True)
        samples = read_audio("a.wav").resample(RATE).samples[0] / FULL_SCALE
        return samples[: np.flatnonzero(np.abs(samples) > 0.01)[-1]]

    return synthesise


def make_music(seconds):
    """Return chords of decaying notes, four a second."""
    times = np.arange(RATE // 4) / RATE
    pitches = 220 * 2 ** (np.random.default_rng(0).choice([0, 3, 5, 7, 10, 12], 4 * seconds) / 12)
    ratios = np.array([1, 1.5, 2, 3])[:, None]
    chords = [np.sin(2 * np.pi * pitch * ratios * times).sum(axis=0) for pitch in pitches]
    return (0.04 * np.array(chords) * np.exp(-6 * times)).ravel().astype(np.float32)


def make_noise(sample_count, deviation):
    return np.random.default_rng(0).normal(0, deviation, sample_count).astype(np.float32)


def count_errors(reference, hypothesis):
    return kaldialign.edit_distance(normalise_text(reference), normalise_text(hypothesis))


def count_phrases(text, length):
    words = normalise_text(text)
    return Counter(zip(*(words[offset:] for offset in range(length)), strict=False))


def assert_no_confident_or_repeated_text(transcript):
    assert all(word.confidence < 0.5 for word in transcript.words)
    assert max(count_phrases(transcript.text, 4).values(), default=0) <= 1


def test_silence_noise_and_music_get_no_words_and_only_silence_is_skipped(model):
    sounds = [np.zeros(4 * RATE, np.float32), make_noise(4 * RATE, 0.05), make_music(8)]
    transcripts = [model.transcribe(samples, RATE) for samples in sounds]
    assert [transcript.text for transcript in transcripts] == ["", "", ""]
    assert [transcript.skipped_seconds for transcript in transcripts] == [4, 0, 0]


def test_speech_in_noise_is_decoded_though_the_partitioner_finds_none(model, speak, monkeypatch):
    monkeypatch.setattr(model, "partitioner", lambda *arguments, **options: [])
    text = " ".join(SENTENCES[1:3])
    speech = speak(text)
    transcript = model.transcribe(
        speech + make_noise(len(speech), speech.std() / 1.8), RATE
    )  # 5 dB
    assert count_errors(text, transcript.text)["err_rate"] < 0.5
    assert transcript.skipped_seconds == 0


def test_speech_between_music_has_its_words_and_times(model, speak):
    speech = speak(SENTENCES[1])
    transcript = model.transcribe(np.concatenate([make_music(26), speech, make_music(10)]), RATE)
    assert count_errors(SENTENCES[1], transcript.text)["total"] <= 2
    assert transcript.words[0].start == pytest.approx(26, abs=0.8)
    assert transcript.words[-1].end == pytest.approx(26 + len(speech) / RATE, abs=0.8)


def test_reversed_speech_gets_no_confident_or_repeated_text(model, speak):
    samples = speak(" ".join(SENTENCES[:3]))[::-1]
    assert_no_confident_or_repeated_text(model.transcribe(samples, RATE))


def test_a_minute_without_a_pause_has_each_word_once_on_any_number_of_threads(model, speak):
    text = " ".join(SENTENCES + SENTENCES[:5])
    samples = speak(text)
    transcript = model.transcribe(samples, RATE, threads=1)
    assert transcript.seconds > 58
    words = normalise_text(transcript.text)
    assert all(left != right for left, right in itertools.pairwise(words))
    spoken_counts = count_phrases(text, 2)
    assert not (count_phrases(transcript.text, 2) - spoken_counts).keys() & spoken_counts.keys()
    assert count_errors(text, transcript.text)["del"] <= 3
    assert model.transcribe(samples, RATE, threads=3) == transcript


def test_a_result_does_not_depend_on_the_other_windows_of_its_batch(whisper, speak):
    search = WhisperSearch(Checkpoint(whisper))
    windows = [speak(SENTENCES[5]), 0.1 * speak(SENTENCES[8])]
    prompt = search.make_prompt([])
    for beam_size in (1, 3):
        alone = [search.decode_windows([window], prompt, beam_size)[0] for window in windows]
        assert search.decode_windows(windows, prompt, beam_size) == alone


def test_merged_padding_gives_the_result_of_a_full_window(whisper, speak):
    search = WhisperSearch(Checkpoint(whisper))
    arguments = [speak(SENTENCES[5])], search.make_prompt([])
    (merged,) = search.decode_windows(*arguments)
    (full,) = WhisperSearch(Checkpoint(whisper), padding_run_frames=1).decode_windows(*arguments)
    assert [word.text for word in merged.words] == [word.text for word in full.words] != []
    assert merged.avg_logprob == pytest.approx(full.avg_logprob, abs=0.1)


def test_hotwords_change_the_spelling_and_must_fit_in_the_prompt(model, speak):
    samples = speak("yesterday I spoke with Kathryn Smyth about the report")
    assert "Smyth" not in model.transcribe(samples, RATE).text
    hotwords = ["Kathryn Smyth", "<|endoftext|>"]
    assert "Smyth" in model.transcribe(samples, RATE, hotwords=hotwords, beam_size=2).text
    assert model.transcribe(make_music(5), RATE, hotwords=hotwords).text == ""
    with pytest.raises(UsageError, match="prompt holds 223"):
        model.transcribe(samples, RATE, hotwords=[f"name{index}" for index in range(200)])


def test_real_speech_between_music_under_noise_and_reversed(model, formats):
    directory = formats / "audio/buried"
    transcript = model.transcribe(directory / "between-music.mp3")
    assert transcript.text.startswith("When the sunlight strikes")
    assert 24.5 < transcript.words[0].start < transcript.words[-1].end < 32.5
    assert len(model.transcribe(directory / "white-noise-5db.flac").words) > 55
    assert_no_confident_or_repeated_text(model.transcribe(directory / "reversed.mp3"))

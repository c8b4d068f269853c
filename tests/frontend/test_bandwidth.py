"""Bandwidth equalisation, on synthetic speech."""

import functools
from pathlib import Path

import numpy as np
import pytest
import soxr

from pyaccent.accent.supervector import SupervectorExtractor
from pyaccent.frontend.frontends import AccentFrontendOptions
from pyaccent.inference.classifier import AccentModel
from pyaccent.io.audio import read_audio
from pyaccent.io.text import read_json, read_text_table
from tests.support import load_table, synthesise_speech, write_files, write_wav

SAMPLE_RATE_HZ = 16000


@functools.cache
def make_wideband_speech(seed):
    """Return synthetic vowels with bursts of white noise, which stand for fricatives."""
    rng = np.random.default_rng(seed)
    vowels = synthesise_speech(seed, seconds=1.2, rate=SAMPLE_RATE_HZ).astype(float)
    envelope = np.convolve(np.abs(vowels), np.hanning(400) / 200, "same")
    hum = np.sin(2 * np.pi * 120 * np.arange(len(vowels)) / SAMPLE_RATE_HZ)
    return vowels + envelope * (0.3 * rng.normal(size=len(vowels)) + 0.5 * hum)


def write_filtered_speech(path, seed, low_freq=0, high_freq=8000, rate=SAMPLE_RATE_HZ):
    samples = make_wideband_speech(seed)
    frequencies = np.fft.rfftfreq(len(samples), 1 / SAMPLE_RATE_HZ)
    is_passed = (low_freq <= frequencies) & (frequencies <= high_freq)
    filtered = np.fft.irfft(np.fft.rfft(samples) * is_passed)
    write_wav(path, soxr.resample(filtered, SAMPLE_RATE_HZ, rate).round().astype(np.int16), rate)


def write_data_dir(bands_by_accent):
    """Write `data`, with a speaker for each band. The n-th speakers all have the same speech."""
    accents = {}
    for accent, bands in bands_by_accent.items():
        for index, band in enumerate(bands):
            key = f"{accent}{index:02}"
            write_filtered_speech(f"{key}.wav", index, **band)
            accents[key] = accent
    write_files(
        "data",
        wav_scp="".join(f"{key} {key}.wav\n" for key in sorted(accents)),
        utt2lang="".join(f"{key} {accents[key]}\n" for key in sorted(accents)),
    )


def read_sample_rate(directory):
    return read_json(Path(directory, "frontend.json"))["plp"]["frames"]["sample_frequency"]


TELEPHONE = {"low_freq": 300, "high_freq": 3400}


@pytest.mark.parametrize(
    ("wide", "narrow", "expected_rate"),
    [
        ({}, TELEPHONE, 8000),
        ({}, {"high_freq": 7200}, 16000),  # the low-pass filter of MP3 at 32 kbit/s
        ({}, {"high_freq": 5500}, 12000),
        ({"rate": 8000}, TELEPHONE | {"rate": 8000}, 8000),
    ],
)
def test_the_same_speech_has_the_same_features_in_both_accents(cli, wide, narrow, expected_rate):
    write_data_dir({"narrow": [narrow] * 4, "wide": [wide] * 4})
    cli("make-accent-feats", "--vad=false", "--dither=0", "data", "out")
    features = load_table("scp:out/feats.scp")
    for index in range(4):
        difference = features[f"narrow{index:02}"] - features[f"wide{index:02}"]
        assert np.abs(difference).mean() < 0.02
    assert read_sample_rate("out") == expected_rate


def test_a_small_accent_sets_the_band_for_a_large_corpus(cli):
    write_data_dir({"narrow": [TELEPHONE] * 2, "wide": [{}] * 40})
    cli("make-accent-feats", "data", "out")
    assert read_sample_rate("out") == 8000
    assert len(read_text_table(Path("out/feats.scp"))) == 42


@pytest.mark.parametrize("outlier", [{"rate": 4000}, {"high_freq": 2000}])
def test_one_narrow_file_is_dropped_and_the_rate_is_kept(cli, outlier):
    write_data_dir({"a": [outlier, {}, {}, {}], "b": [{}] * 4})
    assert "a00" in cli("make-accent-feats", "data", "out").err
    assert read_sample_rate("out") == SAMPLE_RATE_HZ
    assert list(read_text_table(Path("out/dropped"))) == ["a00"]
    assert len(load_table("ark:out/feats.ark")) == len(read_text_table(Path("out/utt2spk"))) == 7


def test_recognition_features_keep_the_rate_and_the_one_narrow_file(cli):
    write_data_dir({"a": [{"rate": 4000}, {}, {}, {}], "b": [{}] * 4})
    assert "a00" in cli("make-asr-feats", "--pitch=false", "data", "out").err
    assert read_sample_rate("out") == SAMPLE_RATE_HZ
    assert len(read_text_table(Path("out/feats.scp"))) == 8


def test_a_band_that_all_recordings_share_is_not_filtered(cli):
    write_data_dir({accent: [{"high_freq": 7200}] * 3 for accent in "ab"})
    cli("make-accent-feats", "data", "out")
    assert AccentFrontendOptions.read(Path("out")) == AccentFrontendOptions()


def test_the_slope_after_the_last_formant_is_not_a_cutoff(cli, corpus):
    cli("prepare-corpus", corpus, "all")
    cli("make-accent-feats", "all", "out")
    assert AccentFrontendOptions.read(Path("out")) == AccentFrontendOptions().replace_sample_rate(
        8000
    )


def test_extractors_get_only_the_shared_band_in_training_and_classification(cli, monkeypatch):
    """An encoder reads the samples, so filtering the PLP features alone would not be enough."""
    for index in range(5):
        write_filtered_speech(f"corpus/narrow/narrow{index}/0.wav", index, **TELEPHONE)
        write_filtered_speech(f"corpus/wide/wide{index}/0.wav", 5 + index)
    compute_embedding = SupervectorExtractor.__call__
    stopband_fractions = []

    def record_spectrum(self, audio, *arguments):
        samples = audio.samples[0]
        power = np.abs(np.fft.rfft(samples * np.hanning(len(samples)))) ** 2
        frequencies = np.fft.rfftfreq(len(samples), 1 / audio.rate)
        is_outside = (frequencies < 280) | (frequencies > 3400)
        stopband_fractions.append(power[is_outside].sum() / power.sum())
        return compute_embedding(self, audio, *arguments)

    monkeypatch.setattr(SupervectorExtractor, "__call__", record_spectrum)
    cli("train", "--method=supervector", "--supervector-order=2", "--fold=1", "corpus", "model")
    training_count = len(stopband_fractions)
    AccentModel.read("model").score_channels(read_audio("corpus/wide/wide0/0.wav"))
    assert len(stopband_fractions) > training_count > 10
    assert max(stopband_fractions) < 1e-6

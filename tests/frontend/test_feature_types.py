"""The feature types in the two frontends and in exported models, on synthetic speech."""

from pathlib import Path

import numpy as np
import pytest

import pyaccent
from pyaccent.data.validation import read_data_dir
from pyaccent.feat.vad import detect_speech_frames
from pyaccent.frontend.feature_pipeline import FeaturePipeline
from pyaccent.frontend.feature_types import FeatureOptions
from pyaccent.frontend.features import Features, apply_utterance_cmvn
from pyaccent.frontend.frontends import AccentFrontendOptions
from pyaccent.io.text import read_json, read_text_table
from tests.support import (
    assert_same_tables,
    load_table,
    save_table,
    synthesise_speech,
    write_files,
    write_wav,
)

KALDI_OPTIONS = "--dither=0", "--sample-frequency=8000"
KALDI_COMMANDS = {
    "mfcc": ["compute-mfcc-feats"],
    "fbank": ["compute-fbank-feats"],
    "sdc": ["compute-mfcc-feats", "--num-ceps=7"],
}


@pytest.fixture
def audio_dir():
    write_wav("a.wav")
    return write_files("audio", wav_scp="a a.wav\n")


@pytest.mark.parametrize("feature_type", KALDI_COMMANDS)
def test_both_frontends_match_kaldis_tools(cli, kaldi, audio_dir, feature_type):
    options = f"--feature-type={feature_type}", *KALDI_OPTIONS
    kaldi(*KALDI_COMMANDS[feature_type], *KALDI_OPTIONS, "scp:audio/wav.scp", "ark:static")
    delta_command = (
        ["add-deltas-sdc"] if feature_type == "sdc" else ["add-deltas", "--delta-order=3"]
    )
    kaldi(*delta_command, "ark:static", "ark:dynamic")
    expected = load_table("ark:dynamic")["a"]

    cli("make-accent-feats", *options, "--vad=false", audio_dir, "accent")
    actual = load_table("scp:accent/feats.scp")["a"]
    np.testing.assert_allclose(actual, apply_utterance_cmvn(expected), atol=2e-3)
    assert AccentFrontendOptions.read(Path("accent")).features.feature_type == feature_type

    cli("make-asr-feats", *options, "--pitch=false", audio_dir, "asr")
    assert_same_tables(load_table("scp:asr/feats.scp"), load_table("ark:static"), atol=2e-3)
    features = Features.from_data_dir(read_data_dir(Path("asr")), "")
    pipeline = FeaturePipeline(norm_means=False, deltas=(3, 2)).match_feature_type(features)
    actual = pipeline(load_table("ark:static")["a"], np.zeros(0))
    np.testing.assert_allclose(actual, expected, atol=1e-4)


@pytest.mark.parametrize("feature_type", ["mfcc", "fbank"])
@pytest.mark.parametrize("use_energy", [True, False])
@pytest.mark.parametrize("htk_compat", [True, False])
def test_speech_is_found_in_stored_features(feature_type, use_energy, htk_compat):
    options = FeatureOptions(feature_type, use_energy=use_energy, htk_compat=htk_compat)
    options = options.replace_sample_rate(8000)
    features, log_energy = options.make_computer()(synthesise_speech().astype(np.float32))
    expected = detect_speech_frames(log_energy - np.log(options.frames.window_size))
    assert 0.2 < expected.mean() < 0.95
    assert np.mean(detect_speech_frames(options.estimate_log_power(features)) == expected) > 0.95


def test_a_classifier_remembers_its_feature_type(cli, corpus):
    options = "--method=supervector", "--fold=1", "--supervector-order=4", "--crop-copies=1"
    cli("train", "--feature-type=fbank", *options, corpus, "model")
    assert "fbank" in read_json(Path("model/frontend.json"))
    model = pyaccent.load_classifier("model")
    assert model.classify(synthesise_speech(99, "north", seconds=3), 8000).accent == "north"


def test_features_of_another_type_are_refused(cli, trained, audio_dir):
    cli("make-accent-feats", "--feature-type=mfcc", audio_dir, "mfcc")
    stderr = cli("score-accents", "mfcc", trained / "model/system0", "out", status=1).err
    assert "pyaccent's MFCC features for accents, not pyaccent's PLP" in stderr


@pytest.mark.parametrize(
    "options", ["mfcc --lpc-order=14", "fbank --num-ceps=9", "plp --num-blocks=2"]
)
def test_an_option_of_another_type_is_refused(cli, options):
    arguments = f"--feature-type={options}".split()
    assert "does not apply" in cli("make-asr-feats", *arguments, "a", "b", status=2).err


@pytest.fixture
def feature_dir():
    """Write a data directory without audio, in which c has another dimension and d no archive."""
    rng = np.random.default_rng(0)
    write_files("own", utt2spk="a s\nb s\nc s\nd s\n")
    shapes = {"a": (30, 5), "b": (40, 5), "c": (30, 6)}
    matrices = {key: rng.normal(size=shape).astype(np.float32) for key, shape in shapes.items()}
    save_table("ark,scp:own.ark,own/feats.scp", matrices)
    with open("own/feats.scp", "a") as stream:
        stream.write("d missing.ark:2\n")
    return "own"


def test_corpus_features_are_copied_or_dropped(cli, feature_dir):
    arguments = "--feature-type=corpus", feature_dir, "out"
    assert "own/feats.scp:3: c" in cli("make-asr-feats", *arguments, status=1).err
    cli("make-asr-feats", "--max-dropped=50", *arguments)
    assert list(read_text_table(Path("out/dropped"))) == ["c", "d"]
    expected = {key: load_table("ark:own.ark")[key] for key in "ab"}
    assert_same_tables(load_table("scp:out/feats.scp"), expected)
    assert load_table("scp:out/cmvn.scp")["s"][0, -1] == 70

    write_files("wider", feats_scp=f"c {read_text_table(Path('own/feats.scp'))['c']}\n")
    stderr = cli("make-asr-feats", "--like=out", "wider", "again", status=1).err
    assert "dimension is 6, not 5" in stderr


def test_corpus_features_get_deltas_and_their_own_vad(cli, feature_dir):
    decisions = {key: (np.arange(30) < 12).astype(np.float32) for key in "abcd"}
    save_table("ark,scp:vad.ark,own/vad.scp", decisions)
    options = "--feature-type=corpus", "--max-dropped=75", "--delta-order=1"
    assert "for each of its 40 frames" in cli("make-accent-feats", *options, feature_dir, "out").err
    assert load_table("scp:out/feats.scp")["a"].shape == (12, 10)

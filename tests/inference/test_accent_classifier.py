"""An exported accent classifier, through the Python interface and `pyaccent classify`."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import pyaccent
from pyaccent.inference.classifier import AccentModel
from pyaccent.io.text import read_json, write_json
from tests.support import ACCENTS, ROOT, synthesise_speech, write_wav


@pytest.fixture
def model(trained) -> AccentModel:
    return pyaccent.load_classifier(trained / "model")


@pytest.mark.parametrize("accent", ACCENTS)
def test_unseen_speakers_are_classified_at_another_sample_rate(model: AccentModel, accent):
    prediction = model.classify(write_wav("a.flac", synthesise_speech(99, accent, 4, 22050), 22050))
    assert prediction.accent == accent
    assert sum(prediction.probabilities.values()) == pytest.approx(1)
    assert prediction.probability == prediction.probabilities[accent] < 1


def test_arrays_of_any_common_dtype_or_layout_give_the_same_result_as_a_file(model: AccentModel):
    samples = synthesise_speech(5, "north")
    expected = model.classify(write_wav("a.wav", samples))
    encodings = [
        samples,
        samples / 32768,
        samples.astype(np.int32) << 16,
        samples.tolist(),
        samples.astype("f"),
    ]
    for encoding in [*encodings, np.column_stack([samples, samples]), np.array([samples, samples])]:
        assert model.classify((encoding, 8000)) == expected
    assert model.classify(samples, 8000) == expected
    assert model.classify(([], 8000)).accent == "no-speech"
    for invalid_input in (samples, (samples, 0), (np.full(9000, np.nan), 8000), (["a"], 8000)):
        with pytest.raises(pyaccent.PyaccentError):
            model.classify(invalid_input)


def test_the_channels_of_a_call_are_classified_separately(model: AccentModel):
    silence = np.zeros(24000, np.int16)
    left_channel = np.concatenate([synthesise_speech(7, "east", 3), silence])
    right_channel = np.concatenate([silence, synthesise_speech(8, "north", 3)])
    audio = np.array([left_channel, right_channel]), 8000
    predictions = model.classify_channels(audio)
    assert [prediction.channel for prediction in predictions] == [0, 1]
    assert [prediction.accent for prediction in predictions] == ["east", "north"]
    assert model.classify(audio, channel=1).accent == "north"
    with pytest.raises(pyaccent.PyaccentError, match="different speech"):
        model.classify(audio)


def test_a_zipped_model_is_self_contained_and_its_format_version_is_checked(
    model: AccentModel, trained
):
    shutil.unpack_archive(shutil.make_archive("archive", "zip", trained / "model"), "moved")
    assert pyaccent.load("moved").classify(synthesise_speech(), 8000) == model.classify(
        synthesise_speech(), 8000
    )
    for path in filter(Path.is_file, Path("moved").rglob("*")):
        assert str(trained).encode() not in path.read_bytes(), path
    metadata_path = Path("moved/model.json")
    assert read_json(metadata_path)["format_version"] == 5
    write_json(metadata_path, read_json(metadata_path) | {"format_version": 6})
    with pytest.raises(pyaccent.PyaccentError, match="format version 6"):
        pyaccent.load("moved")


@pytest.mark.parametrize("name", ["backend.json", "frontend.json", "accents.txt", "system0/1.gmm"])
@pytest.mark.parametrize("content", [b"", b"{}", b"[1]"])
def test_a_corrupt_model_file_is_named_in_the_error(trained, name, content):
    shutil.copytree(trained / "model", "model")
    Path("model", name).write_bytes(content)
    with pytest.raises(pyaccent.PyaccentError, match=f"model/{name}"):
        pyaccent.load("model")


def test_a_stored_model_of_format_1_gives_its_released_probabilities():
    """The model was trained on the synthetic corpus. Never regenerate it."""
    model = pyaccent.load_classifier(ROOT / "tests/accent/stored/1")
    assert len(model.systems) == 2
    probabilities = model.classify(synthesise_speech(3, "north"), 8000).probabilities
    assert probabilities == pytest.approx(
        {"east": 0.1622, "north": 0.7603, "south west": 0.0775}, abs=2e-3
    )


def test_the_ubm_method_learns_the_accents(cli, corpus):
    rows = cli("train", "--method=ubm", "--ubm-order=16", corpus, "ubm").rows
    assert float(rows[-1]["balanced_accuracy"]) > 80
    assert "method ubm" in cli("inspect", "ubm").out


def test_each_speaker_of_a_recording_gets_an_accent(cli, trained):
    turns = synthesise_speech(50, "east", 15), synthesise_speech(51, "north", 15)
    write_wav("two.wav", np.concatenate([turns[0], np.zeros(8000, np.int16), turns[1]]))
    rows = cli("classify", "--by-speaker", trained / "model", "two.wav").rows
    assert [(row["recording"], row["accent"]) for row in rows] == [
        ("two.wav#speaker1", "east"),
        ("two.wav#speaker2", "north"),
    ]


def test_narrow_band_audio_is_reported_at_any_sample_rate(cli):
    model = ROOT / "tests/accent/stored/2"  # trained at 8000 Hz
    spectrum = np.fft.rfft(synthesise_speech())
    spectrum[len(spectrum) // 2 :] = 0
    write_wav("narrow.wav", np.fft.irfft(spectrum).astype(np.int16))
    assert "lacks part of the band" in cli("classify", model, "narrow.wav").err
    assert "band" not in cli("classify", model, write_wav("wide.wav")).err

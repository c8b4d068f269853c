"""The ready models, and the scripts that build them. No test here downloads their encoder."""

import re
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import pyaccent
from models import build_first_language, build_regional
from models.embedding_cache import ENCODER_PIN, simulate_telephone
from models.training import Sample, Trainer, write_model
from pyaccent.feat.bandwidth import measure_band
from pyaccent.inference.classifier import AccentModel, SegmentScores
from pyaccent.io.audio_signal import Audio
from pyaccent.io.description import resolve_model_path
from pyaccent.io.text import read_json, write_json
from pyaccent.neural.encoder import Encoder
from tests.support import ROOT, write_corpus

MODEL_DIR = ROOT / "pyaccent/builtin/regional"
FIRST_LANGUAGE_DIR = ROOT / "models/first-language"
DIM = 16


@pytest.mark.parametrize(
    ("directory", "script"),
    [(MODEL_DIR, build_regional), (FIRST_LANGUAGE_DIR, build_first_language)],
)
def test_a_ready_model_matches_its_script_and_holds_no_record_of_a_speaker(directory, script):
    model = AccentModel.read(directory, download=False)
    assert script.SETTINGS.description.items() <= model.description.items()
    expected_pin = ENCODER_PIN | {"layers": list(script.SETTINGS.layers)}
    assert read_json(directory / "system0/extractor/encoder.json") == expected_pin
    paths = [path for path in directory.rglob("*") if path.is_file()]
    assert sum(path.stat().st_size for path in paths) < 1_000_000
    assert not {"fingerprints", "heard", "utt2spk"} & {path.name for path in paths}
    for path in paths:
        assert not re.search(rb"(speaker|english)[0-9]|common_voice_en", path.read_bytes()), path


def test_only_the_first_language_model_warns_of_its_licence(cli):
    assert "CC-BY-NC-SA-2.0, for non-commercial use only" in cli("inspect", FIRST_LANGUAGE_DIR).err
    regional = cli("inspect", "builtin:regional")
    assert "australian, english, north-american, south-asian" in regional.out
    assert not regional.err


def test_inspect_takes_a_builtin_name_and_downloads_nothing(cli, monkeypatch):
    monkeypatch.setattr(Encoder, "fetch_weights", lambda _: pytest.fail("fetched the encoder"))
    assert "of openai/whisper-medium" in cli("inspect", "builtin:regional").out


def test_an_unknown_builtin_name_lists_the_models_unless_it_is_a_directory(cli):
    assert "Give builtin:regional" in cli("classify", "builtin:regonal", "a.wav", status=1).err
    with pytest.raises(pyaccent.PyaccentError, match="not a built-in model"):
        pyaccent.load("builtin:../builtin/regional")
    Path("builtin:mine").mkdir()
    assert resolve_model_path("builtin:mine") == Path("builtin:mine")


def test_synthetic_german_is_unknown_if_the_encoder_is_cached(require):
    require("espeak-ng")
    if not Encoder(MODEL_DIR / "system0/extractor").pinned.cache_directory.exists():
        pytest.skip("the encoder of builtin:regional has not been downloaded")
    text = "Am Morgen ging die Lehrerin zum Bahnhof und kaufte dort eine Zeitung und zwei Äpfel."
    subprocess.run(["espeak-ng", "-v", "de", "-w", "german.wav", text], check=True)
    assert pyaccent.load("builtin:regional").classify("german.wav").accent == "unknown"


def test_evaluate_warns_that_a_model_without_fingerprints_excludes_nobody(cli):
    shutil.copytree(ROOT / "tests/accent/stored/4", "model")
    Path("model/fingerprints").unlink()
    description = read_json(Path("model/model.json"))
    del description["files"]["fingerprints"]
    write_json(Path("model/model.json"), description)
    result = cli("evaluate", "model", write_corpus("new", speakers=1, takes=1, seed=1))
    assert result.rows[0]["speakers"] == "3"
    assert "no record of its training speakers" in result.err


def draw_embedding(rng, class_index, offset=0.0):
    """Return 4 spans of 100 frames, with a mean along the axis `class_index`."""
    vectors = rng.normal(size=(4, DIM)) + 2 * np.eye(DIM)[class_index] + offset
    return np.insert(vectors, 0, 100, axis=1).astype(np.float32)


def test_a_built_model_names_its_accents_and_rejects_another_accent_and_novel_vectors():
    rng = np.random.default_rng(0)
    accents = build_regional.ACCENTS
    clips = [
        Sample(
            f"s{index}",
            accents[index % 4],
            "",
            index % 3,
            condition,
            draw_embedding(rng, index % 4),
        )
        for index in range(240)
        for condition in ("clean", "telephone")
    ]
    classifier = Trainer(clips, build_regional.SETTINGS).train_classifier()
    write_model(classifier, build_regional.SETTINGS, Path("model"), Path("staging"))
    model = AccentModel.read("model", download=False)

    def measure_rate(accent, class_index, offset=0.0):
        embeddings = [draw_embedding(rng, class_index, offset) for _ in range(100)]
        scores = map(model.systems[0].compute_scores, embeddings)
        segments = [SegmentScores(row[None], 400) for row in scores]
        return np.mean([model.classify_segments([item]).accent == accent for item in segments])

    for index, accent in enumerate(accents):
        assert measure_rate(accent, index) > 0.85
    assert measure_rate("unknown", len(accents)) > 0.7
    assert measure_rate("unknown", 0, offset=7 * np.eye(DIM)[-1]) > 0.95


def test_a_nuisance_direction_changes_no_probability():
    rng = np.random.default_rng(0)
    clips = [
        Sample(f"s{index}", "ab"[index % 2], "", index % 3, "clean", draw_embedding(rng, index % 2))
        for index in range(60)
    ]
    direction = rng.normal(size=DIM).astype(np.float32)
    classifier = Trainer(clips, build_first_language.SETTINGS, direction).train_classifier()
    shifted = replace(clips[0], embedding=clips[0].embedding + np.append(0, 5 * direction))
    expected = classifier.classify_sample(clips[0]).top_posterior
    assert classifier.classify_sample(shifted).top_posterior == pytest.approx(expected, abs=1e-3)


def test_the_simulated_telephone_has_its_band_and_at_most_256_levels():
    noise = np.random.default_rng(0).normal(0, 3000, (1, 16000)).astype(np.float32)
    samples = simulate_telephone(Audio(noise, 8000)).samples
    assert len(np.unique(samples)) <= 256
    band = measure_band(samples, 8000)
    assert band.high_freq == pytest.approx(3400, abs=100)
    assert band.low_band_attenuation_db > 25

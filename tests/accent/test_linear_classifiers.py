"""Linear classifiers of supervectors and encoder embeddings, from training to evaluation."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile

import pyaccent
from pyaccent.frontend.augment import generate_coloured_noise
from pyaccent.io.text import read_json, read_text_table, read_tsv
from tests.espeak import synthesise_sentence
from tests.support import ACCENTS, ROOT, run_pyaccent, synthesise_speech, write_corpus, write_wav

SUPERVECTOR_OPTIONS = "--method=supervector", "--supervector-order=16"


@pytest.fixture(scope="module")
def work_dir(corpus, tmp_path_factory):
    """The work directory of a cross-validated supervector run, with the classifier in model/."""
    directory = tmp_path_factory.mktemp("linear")
    run_pyaccent(
        "train", *SUPERVECTOR_OPTIONS, f"--work-dir={directory}", corpus, directory / "model"
    )
    return directory


def test_cross_validation_tests_each_speaker_once_and_the_model_uses_all(cli, work_dir, corpus):
    rows = read_tsv(work_dir / "model.predictions.tsv")
    assert sorted(row["audio"] for row in rows) == sorted(map(str, corpus.rglob("*.wav")))
    assert np.mean([row["accent"] == row["true_accent"] for row in rows]) > 0.9
    fold_dirs = list(work_dir.glob("supervector_fold*"))
    assert len(fold_dirs) > 1
    for fold_dir in fold_dirs:
        train_speakers = read_text_table(fold_dir / "supervector/held_out/spk2utt").keys()
        test_speakers = read_text_table(fold_dir / "test/spk2utt").keys()
        assert len(train_speakers | test_speakers) == 21
        assert train_speakers.isdisjoint(test_speakers)
    assert "accuracy is overestimated" in cli("evaluate", work_dir / "model", corpus).err
    for path in (work_dir / "model").glob("*/**/*"):
        if path.is_file() and path.suffix != ".log":
            assert b"e00-" not in path.read_bytes(), path
    assert "supervectors of 16 Gaussians" in cli("inspect", work_dir / "model").out


def test_a_held_out_fold_is_excluded_and_classify_reproduces_its_posteriors(cli, corpus):
    result = cli(
        "train",
        *SUPERVECTOR_OPTIONS,
        "--fold=2",
        "--work-dir=work",
        "--predictions=predictions.tsv",
        corpus,
        "model",
    )
    assert [row["set"] for row in result.rows] == ["test"]
    assert "under 10 speakers" in result.err
    assert "chance is 33.3%" in result.err
    predictions = {row["recording"]: row for row in cli("classify", "model", "work/test").rows}
    for row in read_tsv(Path("predictions.tsv")):
        assert predictions.pop(row["recording"])["probability"] == row["probability"]
    assert not predictions
    assert cli("evaluate", "model", corpus).rows[0]["speakers"] == result.rows[0]["speakers"]


def test_a_shorter_clip_has_lower_probability_and_a_threshold_gives_unknown(cli, work_dir):
    samples = synthesise_speech(77, "north", 20)
    paths = write_wav("long.wav", samples), write_wav("short.wav", samples[:4000])
    long, short = json.loads(cli("classify", "--format=json", work_dir / "model", *paths).out)
    assert long["accent"] == "north"
    assert short["probability"] < long["probability"]
    assert 20 > long["seconds"] > 10 > 0.5 >= short["seconds"]
    (row,) = cli("classify", "--threshold=1", work_dir / "model", "long.wav").rows
    assert (row["accent"], row["probability"]) == ("unknown", f"{long['probability']:.4f}")


def test_an_encoder_model_works_after_a_move_and_deletion_of_its_checkpoint(cli, corpus, whisper):
    shutil.copytree(whisper, "source")
    result = cli("train", "--encoder=source", "--fold=1", "--crop-copies=1", corpus, "model")
    assert "Method: encoder" in result.err
    assert float(result.rows[0]["balanced_accuracy"]) > 80
    shutil.rmtree("source")
    model = pyaccent.load_classifier(Path("model").rename("moved"))
    assert [
        model.classify(synthesise_speech(9, accent, 3), 8000).top_accent for accent in ACCENTS
    ] == [*ACCENTS]
    mostly_north = np.concatenate(
        [synthesise_speech(9, "east", 35), synthesise_speech(9, "north", 80)]
    )
    assert model.classify(mostly_north, 8000).top_accent == "north"
    assert model.systems[0].cosine_scorer


def test_noise_is_classified_as_no_speech(cli, work_dir):
    shutil.copytree(work_dir / "model", "model")
    assert read_json(Path("model/model.json"))["speech_leniency"] == 0
    bursts = (
        3000
        * generate_coloured_noise(6, 8000, np.random.default_rng(0))
        * (np.arange(48000) % 3200 < 1600)
    )
    write_wav("noise.wav", bursts.astype("i2"))
    write_wav("speech.wav", synthesise_sentence().astype("i2"))
    noise_row, speech_row = cli("classify", "model", "noise.wav", "speech.wav").rows
    assert noise_row["accent"] == "no-speech"
    assert speech_row["accent"] != "no-speech"


def test_evaluate_excludes_a_transcoded_training_recording(cli, work_dir, corpus):
    write_corpus("new", speakers=2, seed=1)
    samples, rate = soundfile.read(corpus / "east/e03/0.wav")
    write_wav("new/east/renamed/x.flac", 0.7 * samples, rate)
    result = cli("evaluate", work_dir / "model", "new")
    assert "left out 1 speakers that the model was trained or tuned on: renamed" in result.err
    assert (result.rows[0]["speakers"], result.rows[0]["note"]) == ("6", "")


def test_inputs_that_are_not_embeddings_or_extractors_are_rejected(cli, work_dir):
    stderr = cli("score-accents", work_dir / "plp", work_dir / "supervector", "out", status=1).err
    assert "does not hold the embeddings" in stderr
    stderr = cli("make-embeddings", work_dir / "plp", work_dir / "all", "out", status=1).err
    assert "is not an embedding extractor" in stderr


def test_a_stored_model_of_format_2_gives_its_released_probabilities():
    """The model was trained on the synthetic corpus. Never regenerate it."""
    model = pyaccent.load_classifier(ROOT / "tests/accent/stored/2")
    expected = {"east": 0.0291, "north": 0.9445, "south west": 0.0264}
    prediction = model.classify(synthesise_speech(3, "north"), 8000)
    assert prediction.probabilities == pytest.approx(expected, abs=2e-3)

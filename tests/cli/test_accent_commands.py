"""`pyaccent classify`, `evaluate` and `train`. Only the `formats` fixture has real speech."""

import json
from pathlib import Path

import numpy as np

from pyaccent.io.text import read_text_table
from tests.support import load_table, synthesise_speech, write_corpus, write_files, write_wav


def test_classify_reports_unreadable_files_and_classifies_the_others(cli, trained):
    write_wav("in/a/x.wav", synthesise_speech(1, "south west", 3))
    write_wav("in/b/x.wav", np.zeros(8000))
    write_wav("=1+1.wav", synthesise_speech(2, "east", 3))
    write_files("in/b", **{"empty.wav": "", "notes.txt": "words"})
    outcome = cli("classify", trained / "model", "./in", "missing.wav", "=1+1.wav", status=1)
    assert outcome.out.startswith("recording\taccent\tprobability\n")
    assert [(row["recording"], row["accent"]) for row in outcome.rows] == [
        ("./in/a/x.wav", "south west"),
        ("./in/b/x.wav", "no-speech"),
        ("'=1+1.wav", "east"),
    ]
    assert "empty.wav is empty" in outcome.err
    assert "missing.wav does not exist" in outcome.err


def test_classify_gives_the_recipes_posteriors(cli, trained):
    rows = json.loads(cli("classify", "--format=json", trained / "model", trained / "test").out)
    expected = load_table(f"scp:{trained}/gt_mmi_hlda/decide_test/posteriors.scp")
    assert [row["recording"] for row in rows] == list(expected)
    posteriors = [list(row["probabilities"].values()) for row in rows]
    np.testing.assert_allclose(posteriors, list(expected.values()), atol=1e-4)


def test_classify_gives_each_side_of_a_call_a_row(cli, trained):
    silence = np.zeros(24000, np.int16)
    left = np.r_[synthesise_speech(7, "east", 3), silence]
    right = np.r_[silence, synthesise_speech(8, "north", 3)]
    write_wav("call.wav", np.column_stack([left, right]))
    arguments = "classify", trained / "model", "call.wav"
    assert [(row["recording"], row["accent"]) for row in cli(*arguments).rows] == [
        ("call.wav#0", "east"),
        ("call.wav#1", "north"),
    ]
    assert [row["accent"] for row in cli(*arguments, "--channel", 1).rows] == ["north"]
    assert "no channel 2" in cli(*arguments, "--channel", 2, status=1).err


def test_classify_handles_real_files_of_many_formats(cli, trained, formats):
    outcome = cli("classify", trained / "model", formats / "audio", status=1)
    predictions = {
        row["recording"].split("audio/")[-1]: (row["accent"], row["probability"])
        for row in outcome.rows
    }
    lossless_names = [name for name in predictions if name.startswith("same/")]
    assert {predictions[name] for name in lossless_names} == {predictions["clean.wav"]}
    silent_names = [name for name, (accent, _) in predictions.items() if accent == "no-speech"]
    assert sorted(silent_names) == [
        "bad/digital-silence.wav",
        "bad/header-only.wav",
        "bad/ten-milliseconds.wav",
    ]
    assert outcome.err.count("error:") == 3


def test_evaluate_excludes_training_speakers(cli, trained, corpus):
    (row,) = cli("evaluate", trained / "model", corpus).rows
    assert row["set"] == "test"
    assert int(row["speakers"]) == len(read_text_table(trained / "test/spk2utt"))
    outcome = cli("evaluate", trained / "model", trained / "train")
    assert outcome.rows[0]["set"] == "train"
    assert "accuracy is overestimated" in outcome.err


def test_evaluate_counts_silence_as_wrong(cli, trained):
    write_corpus("new", speakers=2, seed=1)
    Path("new/east").rename("new/EAST")
    write_wav("new/north/mute/0.wav", np.zeros(8000))
    write_wav("new/martian/m/0.wav")
    outcome = cli("evaluate", "--format=json", trained / "model", "new")
    result = json.loads(outcome.out)
    assert result["accuracy"] == round(100 * 12 / 13, 2)
    north_recall = 2 / 3  # its three speakers have equal weights
    assert result["balanced_accuracy"] == round(100 * (1 + 1 + north_recall) / 3, 2)
    assert result["confusions"]["north"]["no-speech"] == 1
    assert "martian" in outcome.err


def test_train_flags_missing_speaker_ids_and_never_replaces_the_corpus(cli, corpus):
    rows = [f"{path},{path.parts[-3]}\n" for path in corpus.rglob("0.wav")]
    Path("list.csv").write_text("path,accent\n" + "".join(rows))
    outcome = cli("train", "--method", "gmm", "--fold", 2, "--mmi-iters=1", "list.csv", "model")
    assert [(row["set"], row["note"]) for row in outcome.rows] == [
        ("dev", "unverified"),
        ("test", "unverified"),
    ]
    assert "did not make it" in cli("train", "list.csv", corpus, status=1).err

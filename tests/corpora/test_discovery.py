"""Discovery of a corpus's files in a directory. All audio here is synthetic."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from pyaccent.corpora.registry import read_corpus
from pyaccent.data.validation import read_data_dir
from pyaccent.io.atomic import open_atomic_directory
from pyaccent.io.text import read_text_table
from tests.support import write_files, write_transcript, write_wav

METADATA = "path,accent,speaker\nbatch1/a.wav,Scots,ann\nbatch2/b.wav,Welsh,bob\n"
TABLE_ACCENTS = {"ann": "Scots", "bob": "Welsh"}
PREDICTIONS = (
    "recording\tspeaker\ttrue_accent\taccent\tprobability\taudio\n"
    "ann-a\tann\tScots\tWelsh\t0.9000\tScots/ann/a.wav\n"
    "bob-b\tbob\tWelsh\tScots\t0.8000\tWelsh/bob/b.wav\n"
)


def write_silence(*paths):
    for path in paths:
        write_wav(path, np.zeros(8000, np.int16))


def read_speaker_accents(source, kind="auto"):
    data = read_corpus(Path(source), kind)
    return {data.utt2spk[utterance]: accent for utterance, accent in data.get_accents().items()}


def write_broadcast_show(root, show="one"):
    write_silence(f"{root}/audio/{show}.wav")
    write_transcript(Path(root, "transcripts"), show, "stm", [("Al", "m", 0, 1, "good evening")])


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("model.predictions.tsv", PREDICTIONS),
        ("renamed.csv", "\ufeff" + PREDICTIONS.replace("\t", ";").replace("\n", "\r\n")),
    ],
    ids=["as written", "saved by a spreadsheet"],
)
def test_predictions_in_the_corpus_directory_are_not_the_corpus(name, text):
    write_silence("corpus/Scots/ann/a.wav", "corpus/Welsh/bob/b.wav")
    write_files("corpus", **{name: text})
    assert read_speaker_accents("corpus") == TABLE_ACCENTS


@pytest.mark.parametrize("kind", ["auto", "table"])
@pytest.mark.parametrize(
    "second_table",
    [PREDICTIONS, "recording\taccent\tprobability\n", "speaker,age\nann,30\n", "file,seconds\n"],
    ids=["predictions", "classify output", "speakers", "durations"],
)
def test_an_unrelated_second_table_does_not_hide_the_corpus_table(kind, second_table):
    write_silence("corpus/batch1/a.wav", "corpus/batch2/b.wav")
    write_files("corpus", **{"metadata.csv": METADATA, "extra.tsv": second_table})
    assert read_speaker_accents("corpus", kind) == TABLE_ACCENTS


def test_predictions_given_as_the_corpus_are_rejected(cli):
    write_files(".", **{"model.predictions.tsv": PREDICTIONS})
    error = cli("prepare-corpus", "model.predictions.tsv", "out", status=1).err
    assert "holds pyaccent's predictions" in error


def test_results_redirected_into_the_corpus_directory_are_not_a_table():
    write_silence("corpus/batch1/a.wav", "corpus/batch2/b.wav")
    write_files("corpus", **{"metadata.csv": METADATA})
    write_silence("folders/Scots/ann/a.wav", "folders/Welsh/bob/b.wav")
    for name in ("corpus", "folders"):
        with open(f"{name}/results.tsv", "wb") as results:
            command = [sys.executable, "-m", "pyaccent", "prepare-corpus", name, "out"]
            subprocess.run(command, stdout=results, check=True)
        assert read_speaker_accents("out") == TABLE_ACCENTS


def test_audio_in_a_work_directory_is_not_an_accent():
    write_silence("corpus/Scots/ann/a.wav", "corpus/Welsh/bob/b.wav")
    with open_atomic_directory(Path("corpus/work/data/shows"), "make_shows") as staging:
        write_silence(staging / "show1.wav")
    assert read_speaker_accents("corpus") == TABLE_ACCENTS


def test_a_training_set_written_into_the_corpus_directory_is_not_the_corpus(cli):
    write_silence(*(f"corpus/Scots/{speaker}/a.wav" for speaker in "abcd"))
    cli("prepare-corpus", "corpus", "corpus/all")
    for directory in ("corpus", "sets"):
        cli("select-set", "corpus/all", "train", f"{directory}/train")
    assert read_speaker_accents("corpus") == dict.fromkeys("abcd", "Scots")
    assert len(read_speaker_accents("sets")) == 2


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"metadata.csv": METADATA, "old.csv": METADATA}, "metadata.csv, old.csv"),
        (
            {"metadata.csv": METADATA.replace("ann", "ren\xe9e")},
            "metadata.csv:2: this is not UTF-8",
        ),
        ({"metadata.csv": METADATA.replace("path", "clip")}, "metadata.csv has no header row"),
        ({"metadata.csv": METADATA.replace("Scots", '"Scots')}, "metadata.csv:2: "),
        ({"metadata.csv": "path,accent\n"}, "holds no recordings"),
        ({"metadata.csv": ""}, "metadata.csv has no header row"),
        ({"metadata.xlsx": "PK"}, "metadata.xlsx: .xlsx tables are not supported"),
        ({"batch1/metadata.csv": METADATA}, "batch1/metadata.csv lists recordings"),
    ],
    ids=["two", "latin-1", "heading", "quote", "no rows", "empty", "workbook", "nested"],
)
def test_an_unusable_table_stops_the_import(cli, tables, message):
    write_silence("corpus/batch1/a.wav", "corpus/batch2/b.wav")
    for name, text in tables.items():
        Path("corpus", name).write_text(text, "latin-1")
    assert message in cli("prepare-corpus", "corpus", "out", status=1).err
    assert read_speaker_accents("corpus", "folders") == {"a": "batch1", "b": "batch2"}


def test_predictions_are_not_the_table_of_regions(cli):
    write_broadcast_show("bn")
    write_files("bn", **{"answers.tsv": "recording\taccent\tprobability\none.wav\tSouth\t0.9\n"})
    assert read_speaker_accents("bn", "bn") == {}
    write_files("bn", **{"regions.csv": "show,region\none,North\n"})
    assert read_speaker_accents("bn", "bn") == {"one-Al": "North"}


def test_transcripts_in_a_work_directory_are_not_the_corpus_transcripts():
    write_broadcast_show("bn")
    with open_atomic_directory(Path("bn/exp/score"), "score_shows") as staging:
        write_transcript(staging, "one", "stm", [("Al", "m", 0, 1, "other words")])
    assert [*read_corpus(Path("bn"), "bn").get_table("text").values()] == ["good evening"]


def test_broadcast_news_is_found_through_symbolic_links(cli):
    write_broadcast_show("ldc")
    Path("bn").mkdir()
    for name in ("audio", "transcripts"):
        Path("bn", name).symlink_to(f"../ldc/{name}")
    Path("bn/cycle").symlink_to(".")
    cli("prepare-corpus", "--corpus=bn", "bn", "out")
    assert [*read_data_dir(Path("out")).get_table("text").values()] == ["good evening"]


def test_fae_genders_are_found_through_symbolic_links(cli):
    write_silence("ldc/speech/AR/FAR00013.wav")
    write_files("ldc/misc", **{"FAR00013.inf": "145 general gender female"})
    Path("fae").mkdir()
    for name in ("speech", "misc"):
        Path("fae", name).symlink_to(f"../ldc/{name}")
    cli("prepare-corpus", "fae", "out")
    assert read_data_dir(Path("out")).get_table("spk2gender") == {"FAR00013": "f"}
    assert read_text_table(Path("out/utt2lang")) == {"FAR00013": "Arabic"}


def test_a_broken_link_to_an_accent_directory_stops_the_import(cli):
    write_silence("corpus/Scots/ann/a.wav")
    Path("corpus/Welsh").symlink_to("../unmounted/Welsh")
    error = cli("prepare-corpus", "corpus", "out", status=1).err
    assert "corpus/Welsh is a broken symbolic link" in error

"""File names and labels stay text, one row each, for CSV readers, spreadsheets and sclite."""

import csv
import io
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from pyaccent.errors import PyaccentError
from pyaccent.io.text import format_tsv_row, read_tsv, write_tsv
from tests.fake_transcriber import install_fake_transcriber
from tests.support import ROOT, synthesise_speech, write_files, write_wav

STORED_RECOGNISER = ROOT / "tests/asr/stored/1"
NAME_CHARACTERS = "\"' =+-@\\tnxu0a1e.\t\n\r\x0b\x85\u2028\udce9é"


def parse_with_csv(text):
    return list(csv.reader(io.StringIO(text, newline=""), delimiter="\t"))


@pytest.fixture
def fixed_words(monkeypatch):
    """Make the recogniser return GOOD EVENING for every channel."""
    install_fake_transcriber(monkeypatch)


def test_classify_and_transcribe_give_csv_readers_one_row_for_each_file(cli, trained, fixed_words):
    names = ['"open.wav', "plain.wav", '"both".wav', 'in"side.wav', "back\\slash.wav"]
    for name in names:
        write_wav(name)
    _, *rows = parse_with_csv(cli("classify", trained / "model", *names).out)
    assert [row[:2] for row in rows] == [[name, "east"] for name in names]
    rows = parse_with_csv(cli("transcribe", STORED_RECOGNISER, *names).out)
    assert rows == [[name, "GOOD EVENING"] for name in names]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("=1+1", "'=1+1"),
        ("+x", "'+x"),
        ("-x", "'-x"),
        ("@x", "'@x"),
        ("\uff1d1+1", "'\uff1d1+1"),
        ("'=1", "''=1"),
        ("'tis", "'tis"),
        (-1.5, "-1.5"),
        (-1e-05, "-1e-05"),
        ("a\tb\nc\u2028", "a\\tb\\nc\\u2028"),
        ("caf\udce9", "caf\\udce9"),
    ],
)
def test_cells_as_a_csv_reader_sees_them(value, expected):
    assert parse_with_csv(format_tsv_row([value, "next"])) == [[expected, "next"]]


@settings(max_examples=300)
@example("\\\\\tx", "\\n")
@example('"=1', "\\\\x41")
@given(st.text(st.sampled_from(NAME_CHARACTERS)), st.text(st.sampled_from(NAME_CHARACTERS)))
def test_read_tsv_returns_what_write_tsv_was_given(label, name):
    path = Path("table.tsv")
    path.unlink(missing_ok=True)
    write_tsv(path, ["name", label + "!"], [[name, label], [label, name]])
    assert read_tsv(path) == [
        {"name": name, label + "!": label},
        {"name": label, label + "!": name},
    ]
    text = path.read_bytes().decode()
    assert len(text.splitlines()) == 3
    assert [len(row) for row in parse_with_csv(text)] == [2, 2, 2]


def test_read_tsv_rejects_a_truncated_row():
    Path("table.tsv").write_text("speaker\twords\terrors\na\t10\t2\nb\t1")
    with pytest.raises(PyaccentError, match=r"table.tsv:3: expected 3 columns, found 2"):
        read_tsv(Path("table.tsv"))


@pytest.mark.parametrize(("name", "ctm_name"), [(";;c.wav", "=3B;c"), (";c.wav", "=3Bc")])
def test_sclite_scores_a_file_named_like_a_comment(cli, sclite, fixed_words, name, ctm_name):
    ctm = cli("transcribe", "--format=ctm", STORED_RECOGNISER, write_wav(name)).out
    assert [line.split()[0] for line in ctm.splitlines()] == [ctm_name] * 2
    Path("hyp.ctm").write_text(ctm)
    Path("ref.stm").write_text(f"{ctm_name} 1 speaker 0 2 GOOD EVENING\n")
    assert sclite("-r", "ref.stm", "stm", "-h", "hyp.ctm", "ctm") == [2, 0, 0, 0]


def test_a_ctm_is_utf8_when_the_file_name_is_not(cli, fixed_words):
    name = os.fsdecode(b"caf\xe9.wav")
    shutil.move(write_wav("a.wav"), name)
    ctm = cli("transcribe", "--format=ctm", STORED_RECOGNISER, name).out
    assert ctm.split()[0] == "caf=E9"


def test_a_ctm_has_the_ids_of_a_data_directory(cli, fixed_words):
    write_wav("a.wav")
    write_files("data", wav_scp=";b a.wav\nmy=20call a.wav\n", utt2spk=";b ;b\nmy=20call my\n")
    ctm = cli("transcribe", "--format=ctm", STORED_RECOGNISER, "data").out
    assert {line.split()[0] for line in ctm.splitlines()} == {"=3Bb", "my=20call"}


def test_a_ctm_has_the_number_of_the_selected_channel(cli, fixed_words):
    write_wav("call.wav", np.column_stack([synthesise_speech(1), synthesise_speech(2)]))
    ctm = cli("transcribe", "--format=ctm", "--channel=1", STORED_RECOGNISER, "call.wav").out
    assert {line.split()[1] for line in ctm.splitlines()} == {"2"}

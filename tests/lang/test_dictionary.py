"""Lexicon formats, including the Montreal Forced Aligner's, and prepare-dict."""

from pathlib import Path

import pytest

from pyaccent.lang.dictionary import Dictionary
from pyaccent.lang.directory import Lang
from pyaccent.lang.lexicon import read_lexicon
from tests.support import write_files


@pytest.mark.parametrize(
    "text",
    [
        "\ufeffA\tAH\r\nA\tEY\r\n\r\nBE\tB  IY\r\n",
        ";;; a title\nA  AH\nA(2)  EY # the letter\nBE  B IY",
        "A 1.0 AH\nA 1 EY\nA 1.0 EY\nBE 1.0 B IY\n",
    ],
)
def test_kaldi_and_cmudict_formats_are_read(text):
    Path("lexicon").write_bytes(text.encode())
    assert read_lexicon(Path("lexicon")) == {"A": {("AH",): 1, ("EY",): 1}, "BE": {("B", "IY"): 1}}


@pytest.mark.parametrize("line", ["BE", "BE,B,IY", "BE 0.0 B IY", "BE B_B IY_E"])
def test_a_malformed_lexicon_line_is_reported(cli, line):
    write_files(".", lexicon=f"A AH\n{line}\n", text="a\n")
    assert "lexicon:2: " in cli("prepare-dict", "--lexicon=lexicon", "text", "dict", status=1).err


def test_cmudict_gives_the_words_of_the_text_and_spells_acronyms(cli):
    write_files(".", text="Read the Q.Z.X. report, zorblax\n")
    cli("prepare-dict", "--max-g2p-words=0", "text", "dict")
    lexicon = Dictionary.read(Path("dict")).lexicon
    assert lexicon.keys() == {"<UNK>", "READ", "THE", "Q.Z.X.", "REPORT"}
    assert lexicon["READ"].keys() == {("R", "EH", "D"), ("R", "IY", "D")}
    assert [*lexicon["Q.Z.X."]] == [tuple("K Y UW Z IY EH K S".split())]
    cli("prepare-lang", "dict", "lang")
    lang = Lang(Path("lang"))
    word_ids, oov_words = lang.encode_transcript("the zorblax")
    assert [lang.words[word_id] for word_id in word_ids] == ["THE", "<UNK>"]
    assert oov_words == ["ZORBLAX"]


def test_stress_variants_share_a_root(cli):
    write_files(".", lexicon="a AH0\nbut B AH1 T\n", text="a\n")
    cli("prepare-dict", "--lexicon=lexicon", "text", "dict")
    assert ["AH0", "AH1"] in Dictionary.read(Path("dict")).nonsilence_phones


@pytest.mark.parametrize(
    ("numbers", "probability"),
    [
        ("0.25\t0.12\t1.3\t0.94", 0.25),
        ("0.25 0.12", 0.25),
        ("1 0 2 1", 1),
        ("1\t0\t1", 1),
        ("0,5\t0,1\t1\t2,25", 0.5),
        ("1.0E+00 5.0E-02 1.1E+00 9.7E-01", 1),
        ("1e-2 5e-02 1.0 1", 0.01),
    ],
)
def test_numbers_after_the_word_are_not_phones(cli, numbers, probability):
    write_files(".", lexicon=f"tea\t{numbers}\tT IY1\nat\tAE1 T\n", text="tea\n")
    cli("prepare-dict", "--lexicon=lexicon", "text", "dict")
    dictionary = Dictionary.read(Path("dict"))
    assert dictionary.lexicon["tea"] == {("T", "IY1"): probability}
    assert dictionary.nonsilence_phones == [["AE1"], ["IY1"], ["T"]]


def test_integer_phones_survive_writing_and_reading(cli):
    write_files(".", lexicon="early 3 l i\nunit 12 1 7 40\n", text="early\n")
    cli("prepare-dict", "--lexicon=lexicon", "text", "dict")
    lexicon = Dictionary.read(Path("dict")).lexicon
    assert lexicon["early"] == {("3", "l", "i"): 1}
    assert lexicon["unit"] == {("12", "1", "7", "40"): 1}


@pytest.mark.parametrize(
    "entry",
    [
        "0.5",
        "0.5 0.1 1.0 1.0",
        "0.5 0.1 1.0 1.0 0.2 T",
        "T IY 0.5",
        "-0.7 T",
        "0.1 1.2 0.9 T",
        "12.5 T",
    ],
)
def test_misplaced_numbers_are_rejected(cli, entry):
    write_files(".", lexicon=f"at AE T\ntea {entry}\n", text="at\n")
    assert "lexicon:2: " in cli("prepare-dict", "--lexicon=lexicon", "text", "dict", status=1).err


@pytest.mark.parametrize(
    ("first_line", "message"),
    [
        ("Project lexicon", "'Project lexicon', is a title"),
        ('"eat"\t"IY T"', "lexicon:1: the phones are in quotation marks"),
        ("eat IY T\0", "lexicon:1: found the control character"),
    ],
)
def test_export_artefacts_do_not_become_phones(cli, first_line, message):
    write_files(".", lexicon=f"{first_line}\nat AE T\ntea T IY\n", text="at\n")
    assert message in cli("prepare-dict", "--lexicon=lexicon", "text", "dict", status=1).err


@pytest.mark.parametrize("text", ["seven SEVEN\nsix SIX\n", "[noise] GARBAGE\nat AE T\n"])
def test_long_phones_are_accepted_on_the_first_line(text):
    Path("lexicon").write_text(text)
    assert len(read_lexicon(Path("lexicon"))) == 2


def test_the_shared_mfa_dictionary(formats):
    assert read_lexicon(formats / "lexicons/mfa.dict") == {
        "my": {("M", "AY1"): 0.99},
        "father": {("F", "AA1", "DH", "ER0"): 0.99},
        "washed": {("W", "AA1", "SH", "T"): 1},
        "boots": {("B", "UW1", "T", "S"): 1},
    }

"""The tables that users edit, as editors and spreadsheets save them."""

import unicodedata
from pathlib import Path

import numpy as np
import pytest

from pyaccent.data.ids import unescape_id
from pyaccent.data.validation import read_data_dir
from pyaccent.io.text import read_text_table
from pyaccent.lang.lexicon import read_lexicon
from pyaccent.lang.text import LexiconMatcher
from tests.support import write_files, write_transcript, write_wav

TEXT_FILE_VARIANTS = {
    "clean": lambda text: text,
    "Windows line ends": lambda text: text.replace("\n", "\r\n"),
    "old Mac line ends": lambda text: text.replace("\n", "\r"),
    "byte order mark": lambda text: "\ufeff" + text,
    "blank lines": lambda text: "\n" + text.replace("\n", "\n \t\n"),
    "no last newline": str.rstrip,
    "trailing blanks": lambda text: text.replace("\n", " \n"),
}
KEYED_TABLE_VARIANTS = TEXT_FILE_VARIANTS | {
    "tabs": lambda text: text.replace(" ", "\t"),
    "aligned": lambda text: text.replace(" ", "   "),
    "no-break spaces": lambda text: text.replace(" ", "\xa0"),
    "header": lambda text: "Word Pronunciation\n" + text,
}
SPREADSHEET_VARIANTS = TEXT_FILE_VARIANTS | {
    "semicolons": lambda text: text.replace(",", ";"),
    "tabs": lambda text: text.replace(",", "\t"),
    "bars": lambda text: text.replace(",", " | "),
    "title": lambda text: "sep=,\nOur study,,\n,,\n" + text,
    "capitals": lambda text: text.partition("\n")[0].upper() + text[text.index("\n") :],
    "long set names": lambda text: text.replace("train", "Training").replace("dev", "Validation"),
    "decomposed": lambda text: unicodedata.normalize("NFD", text),
    "label's case": lambda text: text.replace("côte", "CÔTE"),
    "full stop": lambda text: text.replace("côte", "Côte."),
    "spreadsheet's blank": lambda text: text.replace("n/a", "#N/A"),
}
ROWS = "b.wav,Côte,dev\né1.wav,côte,train\nc.wav,North,test\nd.wav,n/a,train\n"
EXPECTED_LABELS_AND_SETS = [
    ("Côte", "dev"),
    ("Côte", "train"),
    ("North", "test"),
    ("none", "train"),
]


def parametrize_variants(variants):
    """Run a test for each of `variants`, passing the function that rewrites a file's text."""
    return pytest.mark.parametrize("rewrite", variants.values(), ids=variants)


def read_labels_and_sets(path):
    data = read_data_dir(Path(path))
    accents = data.get_accents()
    spk2set = data.tables["spk2set"]
    return sorted(
        (accents.get(utterance, "none"), spk2set[speaker])
        for utterance, speaker in data.utt2spk.items()
    )


@parametrize_variants(SPREADSHEET_VARIANTS)
def test_each_variant_of_a_corpus_table_is_read(cli, rewrite):
    for name in ("é1", "b", "c", "d"):
        write_wav(f"{name}.wav", np.zeros(800))
    write_files(".", **{"t.csv": rewrite("path,accent,set\n" + ROWS)})
    cli("prepare-corpus", "t.csv", "out")
    assert read_labels_and_sets("out") == EXPECTED_LABELS_AND_SETS
    assert all(Path(path).exists() for path in read_text_table(Path("out/wav.scp")).values())


@parametrize_variants(SPREADSHEET_VARIANTS)
def test_each_variant_of_a_table_of_regions_is_read(cli, rewrite):
    for show in ("é1", "b", "c", "d"):
        write_wav(f"bn/{show}.wav", np.zeros(8000))
        write_transcript(Path("bn"), show, "stm", [("spkr_1", "f", 0, 1, "yes")])
    write_files("bn", **{"regions.csv": rewrite("show,region,set\n" + ROWS)})
    cli("prepare-corpus", "--corpus=bn", "bn", "out")
    assert read_labels_and_sets("out") == EXPECTED_LABELS_AND_SETS


def test_folds_are_read_in_any_number_format(cli):
    write_files(".", **{"t.csv": "path;accent;fold\na;x;1,00\nb;x;02\nc;x;3.0\nd;x;\uff13\n"})
    cli("prepare-corpus", "t.csv", "out")
    assert read_text_table(Path("out/spk2fold")) == {"a": "1", "b": "2", "c": "3", "d": "3"}


@parametrize_variants(KEYED_TABLE_VARIANTS | {"decimal comma": lambda text: text.replace(".", ",")})
def test_each_variant_of_a_lexicon_is_read(rewrite):
    write_files(".", lexicon=rewrite("CAFÉ K AE F EY\nREAD 1.0 R IY D\nREAD 0.5 R EH D\n"))
    assert read_lexicon(Path("lexicon")) == {
        "CAFÉ": {("K", "AE", "F", "EY"): 1},
        "READ": {("R", "IY", "D"): 1, ("R", "EH", "D"): 0.5},
    }


def test_words_are_found_in_any_case_and_unicode_form():
    assert LexiconMatcher(["CAFÉ", "read"])("cafe\u0301 Read") == ["CAFÉ", "read"]


def test_a_hyphenated_word_in_the_lexicon_is_not_missing(cli):
    write_files(".", lexicon="CAFÉ K AE F EY\nx-ray EH K S R EY\n", text="café X-ray tea-cup\n")
    cli("prepare-dict", "--lexicon=lexicon", "text", "dict")
    assert Path("dict/missing_words").read_text() == "CUP\nTEA\n"


@pytest.mark.parametrize("line", ["ONE,W AH N", "ONE;W AH N", '"ONE","W AH N"'])
def test_a_lexicon_that_is_a_csv_is_rejected(cli, line):
    write_files(".", lexicon=line, text="one\n")
    error = cli("prepare-dict", "--lexicon=lexicon", "text", "dict", status=1).err
    assert "a CSV file" in error


@parametrize_variants(KEYED_TABLE_VARIANTS)
def test_each_variant_of_text_and_utt2lang_is_read(cli, rewrite):
    files = {
        "wav_scp": "a-1 a.wav\na-2 a.wav\nb-1 a.wav\n",
        "utt2spk": "a-1 a\na-2 a\nb-1 b\n",
        "text": rewrite("a-1 café au lait\na-2 no\nb-1 yes please\n"),
        "utt2lang": rewrite("a-1 New Zealand\na-2 new zealand\nb-1 Scots\n"),
    }
    cli("prepare-corpus", write_files("data", **files), "out")
    labels = [unescape_id(label) for label in read_text_table(Path("out/utt2lang")).values()]
    assert labels == ["New Zealand", "New Zealand", "Scots"]
    text = read_data_dir(Path("out")).tables["text"]
    assert [text[key].split()[-1] for key in ("a-1", "a-2", "b-1")] == ["lait", "no", "please"]


@pytest.mark.parametrize("name", ["text", "utt2lang"])
@pytest.mark.parametrize("line", ["b-1,yes", "b-1;yes", '"b-1"\t"yes"', "B-1 yes"])
def test_a_mistyped_id_is_an_error(cli, name, line):
    write_files("data", wav_scp="a-1 a.wav\nb-1 a.wav\n", **{name: f"a-1 no\n{line}\n"})
    for command in ("prepare-corpus data out", "fix-data-dir --no-wav data"):
        error = cli(*command.split(), status=1).err
        assert f"{name}:2: " in error
        assert "expected the id b-1, spelt as in utt2spk" in error


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("", "no region for the show a"),
        ("a,North,train\n,South,test\n", "regions.csv:3: the row has no show"),
        ("a,North,train\nA.sph,north,test\n", "regions.csv:3: A.sph has another set above"),
    ],
)
def test_an_incomplete_or_inconsistent_table_of_regions_is_rejected(cli, rows, message):
    write_wav("bn/a.wav")
    write_transcript(Path("bn"), "a", "stm", [("Al", "m", 0, 1, "yes")])
    write_files("bn", **{"regions.csv": "show,region,set\n" + rows})
    assert message in cli("prepare-corpus", "--corpus=bn", "bn", "out", status=1).err


def test_a_utf_16_table_is_reported_as_not_utf_8(cli):
    Path("t.csv").write_text("path\taccent\na.wav\tx\n", "utf-16")
    assert "t.csv:1: this is not UTF-8" in cli("prepare-corpus", "t.csv", "out", status=1).err

"""Out-of-vocabulary words in alignment and scoring, on synthetic speech."""

from pathlib import Path

import pytest

from pyaccent.io.text import read_text_table, read_tsv
from tests.support import synthesise_speech, write_files, write_wav


@pytest.fixture
def monophones(cli):
    """Create data, dict, lang and mono from one utterance, half of whose words are unknown."""
    write_wav("u.wav", synthesise_speech(seconds=4, rate=16000), 16000)
    write_files("raw", wav_scp="u u.wav\n", text="u A zork B zork blib A\n")
    write_files(".", lexicon="A a\nB b\n")
    cli("make-asr-feats", "raw", "data")
    cli("prepare-dict", "--lexicon=lexicon", "data", "dict")
    cli("prepare-lang", "dict", "lang")
    cli("train-mono", "--iters=1", "data", "lang", "mono")


def test_score_lattices_accepts_optional_words_and_alternations(cli, monophones):
    cli("train-lm", "dict", "data", "data", "lm")
    cli("prepare-lang", "--lm=lm", "dict", "lang_test")
    cli("make-graph", "lang_test", "mono", "graph")
    cli("decode-data", "graph", "data", "mono", "decode")
    cli("score-lattices", "--consensus", "data", "lang_test", "decode", "tuned")
    hypothesis = read_text_table(Path("tuned/hyp"))["u"]
    write_files(
        "data", text=f"u uh oh {hypothesis}\n", utt2ref=f"u (uh) {{ oh / @ }} {hypothesis}\n"
    )
    cli("score-lattices", "--tuned=tuned", "data", "lang_test", "decode", "score")
    (row,) = read_tsv(Path("score/utterances.tsv"))
    assert (int(row["words"]), float(row["wer"])) == (1 + len(hypothesis.split()), 0)
    cli("score-lattices", "--consensus", "data", "lang_test", "decode", "retuned")


def test_align_data_reports_the_number_of_missing_words(cli, monophones):
    stderr = cli("align-data", "data", "lang", "mono", "alignments").err
    assert "3 of 6 words (50.0%) are not in the lexicon" in stderr
    assert "ZORK, BLIB" in stderr

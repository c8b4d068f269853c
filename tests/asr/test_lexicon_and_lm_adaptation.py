"""Lexicons and language models adapted to each region, and the graphs that are built from them."""

import re
import shutil
from pathlib import Path

import kenlm
import pytest

from pyaccent.io.text import read_json, read_text_table, read_tsv
from pyaccent.lang.dictionary import Dictionary
from tests.asr.regions import copy_with_regions
from tests.asr.scoring import read_wer

HOMOPHONE_PAIRS = {"sea": "see", "pear": "pair", "four": "for", "two": "to", "read": "red"}


def test_a_phone_substitution_is_learnt_and_applied_only_to_its_accent(cli, asr_dir):
    """The south's audio has "father" and "bought" where its transcripts have words with IY."""
    spellings = {"father": "feether", "bought": "beat"}
    train = copy_with_regions(asr_dir / "train", "train", spellings)
    test = copy_with_regions(asr_dir / "test", "test", spellings)
    shutil.copytree(asr_dir / "dict", "dict")
    with open("dict/lexiconp.txt", "a") as lexicon:
        lexicon.write("FEETHER 1 F IY DH ER\nBEAT 1 B IY T\n")
    cli("train-lm", "--order=2", "dict", test, train, "lm")
    cli("prepare-lang", "dict", "lang")
    cli("align-data", train, "lang", asr_dir / "tri", "ali")
    cli("adapt-lexicon", train, "dict", "lang", "ali", "lexicons")
    substitutions = read_tsv(Path("lexicons/substitutions.tsv"))
    row = next(row for row in substitutions if row["phone"] == "IY")
    assert (row["accent"], row["heard_as"]) == ("south", "AA")
    assert row["ipa"] == "/i/ → [ɑ]"  # noqa: RUF001
    north_pronunciations = Dictionary.read(Path("lexicons/1")).lexicon["BEAT"]
    south_pronunciations = Dictionary.read(Path("lexicons/2")).lexicon["BEAT"]
    assert list(north_pronunciations) == [("B", "IY", "T")]
    assert max(south_pronunciations, key=south_pronunciations.get) == ("B", "AA", "T")

    cli("make-accent-graphs", "--lexicons=lexicons", "dict", "lm", asr_dir / "tri", "graph")
    assert read_json(Path("graph/graphs.json")) == ["north", "south"]
    cli("decode-data", "graph", test, asr_dir / "tri", "decode")
    cli("score-lattices", test, "graph", "decode", "score")
    hypotheses = read_text_table(Path("score/hyp"))
    keys = [key for key, words in hypotheses.items() if re.search("FEETHER|BEAT", words)]
    assert {key.split("-")[0] for key in keys} == {"f4"}


def read_unigrams(arpa_path):
    section = re.search(r"1-grams:\n(.*?)\n\n", Path(arpa_path).read_text(), re.DOTALL)[1]
    return [line.split()[1] for line in section.splitlines()]


def test_regional_language_models_lower_perplexity_and_wer(cli, asr_dir):
    """The south swaps the spellings of homophones, which only a language model can resolve."""
    spellings = HOMOPHONE_PAIRS | {second: first for first, second in HOMOPHONE_PAIRS.items()}
    train = copy_with_regions(asr_dir / "train", "train", spellings)
    test = copy_with_regions(asr_dir / "test", "test", spellings)
    cli("train-lm", "--order=3", "--compounds=2", asr_dir / "dict", test, train, "lm")
    cli("adapt-lm", train, test, "lm", "lms")
    rows = read_tsv(Path("lms/perplexities.tsv"))
    assert [row["region"] for row in rows] == ["north", "south"]
    for row in rows:
        assert float(row["after"]) < 0.98 * float(row["dev_perplexity_before"])

    south_lm = kenlm.Model("lms/2/lm.arpa")
    total_probability = 0
    for word in set(read_unigrams("lms/2/lm.arpa")) - {"<s>"}:
        *_, (log_probability, _, _) = south_lm.full_scores(f"NEAR {word}", eos=False)
        total_probability += 10**log_probability
    assert total_probability == pytest.approx(1, abs=1e-3)

    cli("make-accent-graphs", "--lms=lms", asr_dir / "dict", "lm", asr_dir / "tri", "graph")
    cli("decode-data", "graph", test, asr_dir / "tri", "adapted")
    Path("graph/graphs.json").write_text("[]")  # leaves only the unadapted graph
    cli("decode-data", "graph", test, asr_dir / "tri", "unadapted")
    for decode_dir in ("adapted", "unadapted"):
        cli("score-lattices", test, "graph", decode_dir, f"{decode_dir}/score")
    assert read_wer("adapted/score") < 0.5 * read_wer("unadapted/score")

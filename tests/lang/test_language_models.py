"""Word language models: train-lm, interpolation, pruning and G.fst, against KenLM and Kaldi."""

import gzip
from pathlib import Path

import kenlm
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyaccent.io.text import read_json, read_text_table
from pyaccent.lang.directory import Lang
from pyaccent.lm.arpa import read_arpa, write_arpa
from pyaccent.lm.combine import interpolate_models, prune_by_entropy
from pyaccent.lm.kneser_ney import estimate_kneser_ney
from tests.support import write_files

WORDS = "THE A CAT DOG BIRD SAW HEARD CHASED OLD BIG RAN SANG HOME AWAY".split()
BEGIN_ID = len(WORDS) + 1
END_ID = len(WORDS) + 2


def sample_sentences(seed, count):
    """Yield `count` arrays of word word_ids from a random Markov chain that depends on `seed`."""
    rng = np.random.default_rng(seed)
    transition_matrix = rng.dirichlet([0.3] * len(WORDS), len(WORDS))
    for _ in range(count):
        word_ids = [rng.integers(len(WORDS))]
        while rng.random() < 0.85:
            word_ids.append(rng.choice(len(WORDS), p=transition_matrix[word_ids[-1]]))
        yield np.array(word_ids)


def format_sentence(word_ids):
    return " ".join(WORDS[word_id] for word_id in word_ids)


@pytest.fixture
def dev_sentences(cli):
    """Write two text files, a dictionary, and a dev set from the distribution of `in_domain`."""
    in_domain = [*map(format_sentence, sample_sentences(1, 460))]
    out_of_domain = [*map(format_sentence, sample_sentences(2, 460))]
    dev_table = "".join(f"u{index:02} {line}\n" for index, line in enumerate(in_domain[400:]))
    write_files("dev", text=dev_table, wav_scp=dev_table)
    Path("in_domain").write_text("\n".join(in_domain[:400]).lower())
    Path("out_of_domain").write_text("\n".join(out_of_domain))
    cli("prepare-dict", "in_domain", "out_of_domain", "dict")
    return in_domain[400:]


def test_perplexity_matches_kenlm_and_the_in_domain_source_dominates(cli, dev_sentences):
    cli("train-lm", "dict", "dev", "in_domain", "out_of_domain", "lm")
    summary = read_json(Path("lm/lm.json"))
    model = kenlm.Model("lm/lm.arpa")
    scores = [score for line in dev_sentences for score, *_ in model.full_scores(line)]
    assert model.order == 4
    assert summary["dev_perplexity"] == pytest.approx(10 ** -np.mean(scores), rel=1e-3)
    assert summary["weights"]["in_domain"] > 0.8


def test_dev_sentences_are_excluded_from_text_files(cli, dev_sentences):
    cli("train-lm", "dict", "dev", "in_domain", "expected_lm")
    Path("with_dev").write_text(Path("in_domain").read_text() + "\n" + "\n".join(dev_sentences))
    cli("train-lm", "dict", "dev", "with_dev", "lm")
    assert Path("lm/lm.arpa").read_bytes() == Path("expected_lm/lm.arpa").read_bytes()


def test_the_vocabulary_follows_the_source_that_dev_resembles(cli):
    write_files("dev", text="u cat bird\n", wav_scp="u u.wav\n")
    write_files(".", small="cat bird bird\nbird cat dog\n", large="home away old\n" * 50)
    cli("prepare-dict", "small", "large", "dict")
    cli("train-lm", "--vocabulary=2", "dict", "dev", "small", "large", "lm")
    assert read_arpa(Path("lm/lm.arpa")).words[:3] == ["BIRD", "CAT", "<unk>"]
    assert read_json(Path("lm/lm.json"))["dev_unknown_percent"] == 0


def test_the_most_frequent_pair_becomes_a_compound(cli):
    write_files("dev", text="u cat\n", wav_scp="u u.wav\n")
    write_files(".", text="going to run\ngoing to go\ncat going to\n")
    cli("prepare-dict", "text", "dict")
    cli("train-lm", "--compounds=1", "dict", "dev", "text", "lm")
    assert read_text_table(Path("lm/compounds")) == {"GOING_TO": "GOING TO"}
    scores = kenlm.Model("lm/lm.arpa").full_scores("CAT GOING_TO")
    assert [matched_order for _, matched_order, _ in scores] == [2, 3, 4]


@given(st.integers(0, 1000), st.integers(2, 4), st.integers(5, 400))
def test_interpolated_and_pruned_models_sum_to_one_and_agree_with_kenlm(seed, order, size):
    source_models = [
        estimate_kneser_ney(sample_sentences(seed + offset, 40), WORDS, order) for offset in (0, 1)
    ]
    model = prune_by_entropy(interpolate_models(source_models, np.array([0.3, 0.7])), size)
    assert model.num_ngrams - len(model.words) <= size + 8  # n-grams that tie stay together
    write_arpa(model, Path("lm.arpa"))
    model = read_arpa(Path("lm.arpa"))
    word_ids = next(sample_sentences(seed, 1))
    ngrams = model.extract_ngrams(np.array([BEGIN_ID, *word_ids, END_ID]))
    expected = [
        score for score, *_ in kenlm.Model("lm.arpa").full_scores(format_sentence(word_ids))
    ]
    assert model.score_ngrams(ngrams) == pytest.approx(expected, abs=1e-4)
    continuations = np.repeat(ngrams[-1:], len(model.words), axis=0)
    continuations[:, -1] = np.arange(len(model.words))
    assert (10 ** model.score_ngrams(continuations)).sum() == pytest.approx(1, abs=1e-3)


def test_pruning_keeps_most_of_the_held_out_likelihood_gain():
    sentences = [*sample_sentences(3, 700)]
    full_model = estimate_kneser_ney(sentences[:600], WORDS, 4)
    bigram_model = estimate_kneser_ney(sentences[:600], WORDS, 2)
    bigram_count = bigram_model.num_ngrams - len(full_model.words)
    held_out = np.concatenate([[BEGIN_ID, *word_ids, END_ID] for word_ids in sentences[600:]])
    full_score, pruned_score, unigram_score = (
        model.score_ngrams(model.extract_ngrams(held_out)).mean()
        for model in (
            full_model,
            prune_by_entropy(full_model, bigram_count // 2),
            prune_by_entropy(full_model, 1),
        )
    )
    assert pruned_score - unigram_score > 0.6 * (full_score - unigram_score) > 0


def test_g_is_equivalent_to_kaldis(cli, kaldi, dev_sentences):
    cli("train-lm", "dict", "dev", "in_domain", "lm")
    cli("prepare-lang", "--lm=lm", "--max-ngrams=600", "dict", "lang")
    kaldi(
        "arpa2fst",
        "--disambig-symbol=#0",
        "--read-symbol-table=lang/words.txt",
        "lang/G.arpa",
        "G.fst",
    )
    lang = Lang(Path("lang"))
    Path("words").write_text(
        "".join(
            f"u{index} {' '.join(map(str, lang.encode_transcript(line)[0]))}\n"
            for index, line in enumerate(dev_sentences)
        )
    )
    Path("none").write_text("".join(f"u{index} 1\n" for index in range(len(dev_sentences))))
    Path("zeros").write_text("".join(f"u{index} 0\n" for index in range(len(dev_sentences))))
    kaldi("linear-to-nbest", "ark:none", "ark:words", "ark:zeros", "ark:zeros", "ark:lats")
    costs = []
    for grammar in ("lang/G.fst", "G.fst"):
        kaldi("fstproject", "--project_type=output", grammar, "acceptor")
        kaldi("lattice-lmrescore", "ark:lats", "acceptor", "ark:scored")
        lines = kaldi("nbest-to-linear", "ark:scored", "", "", "ark,t:-").splitlines()
        costs.append([float(line.split()[1]) for line in lines])
    assert len(costs[0]) == len(dev_sentences)
    assert costs[0] == pytest.approx(costs[1], abs=0.01)


def test_an_arpa_file_may_be_gzipped_lower_case_and_have_oov_words(cli, dev_sentences):
    cli("train-lm", "dict", "dev", "in_domain", "lm")
    cli("prepare-lang", "--lm=lm", "dict", "plain")
    text = Path("lm/lm.arpa").read_text().lower().replace("\t", " ").replace("\n", "\r\n")
    Path("user.arpa.gz").write_bytes(gzip.compress(f"made elsewhere\n\n{text}".encode()))
    cli("prepare-lang", "--lm=user.arpa.gz", "dict", "lang")
    assert Path("lang/G.fst").read_bytes() == Path("plain/G.fst").read_bytes()
    Path("other.arpa").write_text(text.replace("cat", "kat"))
    assert (
        "lacks 1 words of the LM: kat" in cli("prepare-lang", "--lm=other.arpa", "dict", "lang").err
    )


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [
        (lambda text: text[: len(text) // 2].rpartition("\n")[0], "cut off"),
        (lambda text: text.replace("<s> THE\t", "<s> TEH\t"), "bad.arpa:"),
        (lambda text: "the cat\n", "not an ARPA model"),
    ],
)
def test_a_malformed_arpa_file_is_rejected(cli, dev_sentences, corrupt, message):
    cli("train-lm", "dict", "dev", "in_domain", "lm")
    Path("bad.arpa").write_text(corrupt(Path("lm/lm.arpa").read_text()))
    assert message in cli("prepare-lang", "--lm=bad.arpa", "dict", "lang", status=1).err

"""`pyaccent evaluate` and `pyaccent.evaluate` for recognisers and for stored hypotheses."""

import csv
import json
import shutil
from pathlib import Path

import jiwer
import numpy as np
import pytest
from scipy.stats import binomtest

import pyaccent
from pyaccent.io.text import read_tsv
from tests.fake_transcriber import FakeTranscriber, install_fake_transcriber
from tests.inference.test_model_integrity import export_recogniser
from tests.support import ROOT, synthesise_speech, write_files, write_wav

STORED_RECOGNISER = ROOT / "tests/asr/stored/1"
STORED_CLASSIFIER = ROOT / "tests/accent/stored/3"
VOCABULARY = "apple river stone cloud table window garden paper silver morning".split()


def write_table(rows, path="corpus.csv"):
    """Write a corpus of (audio path, speaker, accent, gender, text) rows, and return its path."""
    with open(path, "w", newline="") as stream:
        csv.writer(stream).writerows([["path", "speaker", "accent", "gender", "text"], *rows])
    return path


def write_kaldi_text(path, texts):
    Path(path).write_text("".join(f"{key} {text}\n" for key, text in texts.items()))
    return path


def index_rows(result, column="accent"):
    return {row[column]: row for row in result.rows}


@pytest.fixture
def small_corpus():
    """A table of 4 utterances and 10 words, without audio."""
    rows = [
        ["a/one.wav", "ann", "irish", "f", "Good evening, Mr. Smith."],
        ["a/two.wav", "ann", "irish", "f", "Twenty-one colours"],
        ["b/three.wav", "bob", "welsh", "m", "Don\u2019t go"],
        ["c/four.wav", "cat", "", "", "Hello"],
    ]
    return write_table(rows)


@pytest.fixture
def spoken_corpus():
    """A table of 3 speakers with synthetic audio. The last has no accent."""
    rows = [
        [write_wav(f"audio/{name}.wav", synthesise_speech(900 + index, accent, 3)), name, label, ""]
        for index, (name, accent, label) in enumerate(
            [("ann", "east", "EAST"), ("bob", "north", "irish"), ("cat", "east", "")]
        )
    ]
    texts = "Good evening.", "Good morning, all.", "Evening"
    return write_table([[*row, text] for row, text in zip(rows, texts, strict=True)])


def make_random_transcripts(seed):
    """Return references and hypotheses of 120 utterances by 12 speakers, by utterance id."""
    rng = np.random.default_rng(seed)
    references = {}
    hypotheses = {}
    for index in range(120):
        key = f"s{index % 12:02}-{index:03}"
        words = rng.choice(VOCABULARY, rng.integers(1, 15)).tolist()
        recognised_words = []
        for word in words:
            other_word = rng.choice(["north", "south", "coast"])
            outcomes = [word], [other_word], [], [word, other_word]
            recognised_words += outcomes[rng.choice(4, p=[0.8, 0.1, 0.05, 0.05])]
        references[key] = " ".join(words)
        hypotheses[key] = " ".join(recognised_words)
    return dict(sorted(references.items())), hypotheses


def write_reference_directory(references):
    """Write a data directory without audio, in which speakers s00 to s05 are irish."""
    write_files("data")
    write_kaldi_text("data/text", references)
    write_kaldi_text("data/utt2spk", {key: key[:3] for key in references})
    accents = {key: "irish" if key < "s06" else "welsh" for key in references}
    write_kaldi_text("data/utt2lang", accents)
    return accents


def test_word_error_rates_match_jiwer_and_sclite(cli, sclite):
    references, hypotheses = make_random_transcripts(0)
    accents = write_reference_directory(references)
    rows = index_rows(cli("evaluate", "--hypotheses", write_kaldi_text("hyp", hypotheses), "data"))
    assert list(rows) == ["irish", "welsh", "all"]
    for accent, row in rows.items():
        keys = [key for key in references if accent in (accents[key], "all")]
        expected_wer = jiwer.wer([references[key] for key in keys], [*map(hypotheses.get, keys)])
        assert float(row["wer"]) == pytest.approx(100 * expected_wer, abs=0.005)
        assert float(row["wer_low"]) < float(row["wer"]) < float(row["wer_high"])
        for name, texts in (("ref.trn", references), ("hyp.trn", hypotheses)):
            Path(name).write_text("".join(f"{texts[key]} ({key})\n" for key in keys))
        word_count, *error_counts = sclite("-r", "ref.trn", "-h", "hyp.trn", "-i", "rm")
        assert int(row["words"]) == word_count
        columns = "substitutions", "deletions", "insertions"
        assert sum(int(row[column]) for column in columns) == sum(error_counts)


def test_both_sides_are_normalised_and_grouped(cli, small_corpus):
    texts = {"one": "GOOD EVENING MISTER SMYTH", "two": "21 colors", "three": "do not go [noise]"}
    arguments = "evaluate", "--hypotheses", write_kaldi_text("hyp", texts | {"four": ""})
    rows = index_rows(cli(*arguments, small_corpus))
    assert {accent: (row["words"], row["wer"]) for accent, row in rows.items()} == {
        "irish": ("6", "16.67"),
        "welsh": ("3", "0.00"),
        "unlabelled": ("1", "100.00"),
        "all": ("10", "20.00"),
    }
    assert (rows["welsh"]["wer_low"], rows["welsh"]["wer_high"]) == ("0.00", "100.00")
    genders = index_rows(cli(*arguments, "--by=gender", small_corpus), "gender")
    assert genders["female"]["wer"] == "16.67"
    tables = json.loads(cli(*arguments, "--format=json", small_corpus).out)
    assert [(row["speaker"], row["wer"], row["wer_low"]) for row in tables["speakers"][:2]] == [
        ("ann", 16.67, None),
        ("bob", 0.0, None),
    ]


def test_missing_hypotheses_count_as_deletions_and_fail(cli, small_corpus):
    texts = {"one": "good evening mister smith", "two": "21 colors", "four": "hello", "x": "y"}
    arguments = "evaluate", "--hypotheses", write_kaldi_text("hyp", texts), small_corpus
    result = cli(*arguments, status=1)
    assert (result.rows[-1]["wer"], result.rows[-1]["missing"]) == ("30.00", "1")
    assert "1 of 4 utterances have no hypothesis" in result.err
    assert "1 hypotheses are not scored" in result.err
    assert cli(*arguments, "--missing=empty").out == result.out
    total = cli(*arguments, "--missing=skip").rows[-1]
    assert (total["words"], total["wer"]) == ("7", "0.00")


def test_a_ctm_may_omit_only_a_minority_of_utterances(cli, small_corpus):
    lines = [f"{name} 1 0.0 0.5 hello\n" for name in ("one", "two", "four")]
    Path("hyp.ctm").write_text("".join(lines))
    assert cli("evaluate", "--hypotheses=hyp.ctm", small_corpus).rows[-1]["missing"] == "1"
    Path("hyp.ctm").write_text(lines[0])
    assert "lacks 3" in cli("evaluate", "--hypotheses=hyp.ctm", small_corpus, status=1).err


def test_ids_that_match_nothing_give_no_table(cli, small_corpus):
    result = cli(
        "evaluate", "--hypotheses", write_kaldi_text("hyp", {1: "a"}), small_corpus, status=1
    )
    assert not result.out
    assert "'1'" in result.err
    assert "'ann-one'" in result.err


def test_an_empty_reference_gives_insertions_and_an_absent_one_is_not_scored(cli):
    rows = [["a.wav", "ann", "irish", "", "[noise]"], ["b.wav", "bob", "all", "", "good evening"]]
    corpus = write_table([*rows, ["c.wav", "bob", "all", "", ""]])
    write_kaldi_text("hyp", {"a": "thanks", "b": "good evening", "c": "ignored"})
    result = cli("evaluate", "--hypotheses=hyp", "--baseline=hyp", "--output-dir=out", corpus)
    assert [(row["accent"], row["wer"]) for row in result.rows] == [
        ("all (accent)", "0.00"),
        ("irish", ""),
        ("all", "50.00"),
    ]
    assert "1 references have no words" in result.err
    assert "1 utterances have no transcript" in result.err
    write_table(rows[:1])
    assert "no transcript has a word" in cli("evaluate", "--hypotheses=hyp", corpus, status=1).err


def test_references_given_as_hypotheses_are_reported(cli):
    write_reference_directory(make_random_transcripts(0)[0])
    assert "equals its reference" in cli("evaluate", "--hypotheses=data/text", "data").err


def test_a_baseline_is_paired_by_speaker_on_the_same_utterances(cli):
    references, _ = make_random_transcripts(1)
    write_reference_directory(references)
    # One insertion for each of 10 speakers in the baseline, and for the other 2 in the system.
    extended = {key: f"{text} north" for key, text in references.items() if key[4:] < "012"}
    system = references | {key: text for key, text in extended.items() if key >= "s10"}
    baseline = references | {key: text for key, text in extended.items() if key < "s10"}
    del baseline["s00-012"]
    arguments = write_kaldi_text("hyp", system), "--baseline", write_kaldi_text("old", baseline)
    total = cli("evaluate", "--missing=skip", "--hypotheses", *arguments, "data").rows[-1]
    assert total["utterances"] == "119"
    assert float(total["difference"]) == pytest.approx(-800 / int(total["words"]), abs=0.005)
    assert float(total["p_value"]) == pytest.approx(binomtest(2, 12).pvalue, abs=5e-5)
    assert (
        cli("evaluate", "--hypotheses", *arguments, "data", status=1).rows[-1]["baseline_missing"]
        == "1"
    )


def test_a_set_or_fold_selects_speakers(cli):
    rows = "a.wav,ann,hello,train,1\nb.wav,bob,good evening,test,2\n"
    Path("corpus.csv").write_text(f"path,speaker,text,set,fold\n{rows}")
    arguments = "evaluate", "--hypotheses", write_kaldi_text("hyp", {"b": "good"}), "corpus.csv"
    assert "--set selects one" in cli(*arguments, status=1).err
    for option in ("--set=test", "--fold=2"):
        assert [(row["accent"], row["wer"]) for row in cli(*arguments, option).rows] == [
            ("all", "50.00")
        ]
    assert "no set dev; it has test, train" in cli(*arguments, "--set=dev", status=1).err


@pytest.mark.parametrize("file_format", ["text", "ctm", "json", "jsonl"])
def test_the_output_of_transcribe_scores_as_its_model_does(
    cli, monkeypatch, spoken_corpus, file_format
):
    transcriber = install_fake_transcriber(monkeypatch)
    expected = pyaccent.evaluate(transcriber, spoken_corpus).total.errors
    assert (expected.words, expected.errors) == (6, 3)
    arguments = "transcribe", "model", "audio", f"--format={file_format}", "--speaker-labels"
    Path("output").write_text(cli(*arguments).out)
    cli(*arguments, "--output-dir=tree")
    for path in ("output", "tree"):
        result = pyaccent.evaluate(path, spoken_corpus)
        assert (result.total.errors, result.warnings) == (expected, [])


def test_a_file_that_fails_counts_as_deletions(spoken_corpus):
    Path("audio/ann.wav").write_bytes(b"")
    write_wav("audio/cat.wav", synthesise_speech(seconds=0.5))  # the model raises an error
    result = pyaccent.evaluate(FakeTranscriber(), spoken_corpus)
    assert (result.total.missing_count, result.speakers["ann"].wer) == (2, 100)
    assert len(result.failures) == 2
    Path("audio/bob.wav").unlink()
    with pytest.raises(pyaccent.PyaccentError, match="transcribed no utterance"):
        pyaccent.evaluate(FakeTranscriber(), spoken_corpus)


def test_the_accent_model_labels_only_speakers_without_an_accent(cli, spoken_corpus):
    write_kaldi_text("hyp", dict.fromkeys(["ann", "bob", "cat"], "evening"))
    options = f"--accent-model={STORED_CLASSIFIER}", "--output-dir=out"
    result = cli("evaluate", "--hypotheses=hyp", *options, spoken_corpus)
    assert [(row["accent"], row["speakers"], row["predicted_speakers"]) for row in result.rows] == [
        ("EAST", "2", "1"),
        ("irish", "1", "0"),
        ("all", "3", "1"),
    ]
    assert "EAST (predicted)" in Path("out/report.html").read_text()


def test_a_recogniser_without_fingerprints_is_marked(cli, spoken_corpus):
    Path("audio/cat.wav").write_bytes(b"")
    result = cli("evaluate", STORED_RECOGNISER, spoken_corpus, status=1)
    assert (result.rows[-1]["note"], result.rows[-1]["missing"]) == ("overlap_unchecked", "1")
    assert "cat.wav" in result.err


def test_the_training_speakers_of_a_model_or_baseline_are_excluded(cli, spoken_corpus):
    for set_name, speaker in (("train", "ann"), ("dev", "bob")):
        path = shutil.copy(f"audio/{speaker}.wav", f"{set_name}.wav")
        write_files(set_name, wav_scp=f"renamed {path}\n")
    model = export_recogniser(cli, "--train-data=train", "--dev-data=dev")
    write_kaldi_text("hyp", dict.fromkeys(["ann", "bob", "cat"], "evening"))
    result = cli("evaluate", "--hypotheses=hyp", "--baseline", model, "--by=speaker", spoken_corpus)
    assert [(row["speaker"], row["note"]) for row in result.rows] == [("cat", ""), ("all", "")]
    assert "tuned on are not scored: ann, bob" in result.err
    write_table([["audio/ann.wav", "ann", "", "", "Good evening."]])
    assert cli("evaluate", model, spoken_corpus).rows[-1]["note"] == "training_speakers"


def test_the_report_has_confusions_and_alignments_with_text_escaped(cli):
    label = "=<img src=x>$\\frac{$"
    texts = {"a": "i sink so", "b": "we sink sink", "c": "good"}
    references = "I think so", "We think", "good"
    corpus = write_table(
        [f"{key}.wav", f"<b>{key}", label, "", text]
        for key, text in zip(texts, references, strict=True)
    )
    arguments = "evaluate", "--hypotheses", write_kaldi_text("<i>hyp", texts), corpus
    result = cli(*arguments, "--output-dir=out")
    assert Path("out/accents.tsv").read_text() == result.out
    assert list(read_tsv(Path("out/confusions.tsv"))[0].values()) == [
        *(label, "think", "sink"),
        *("2", "2", "2"),
    ]
    page = Path("out/report.html").read_text()
    assert "<pre>REF i think so\nHYP i sink  so\n      S</pre>" in page
    assert "&lt;img src=x&gt;" in page
    assert not any(markup in page for markup in ("<img src=x", "<b>", "<i>"))
    arguments = "evaluate", "--hypotheses=out/hypotheses.txt", corpus
    assert cli(*arguments).out == result.out
    assert "inside --output-dir" in cli(*arguments, "--output-dir=out", status=1).err


def test_bad_arguments_are_rejected_before_transcription(spoken_corpus):
    transcriber = FakeTranscriber()
    for arguments, message in [
        ({"output_dir": "audio"}, "pyaccent did not make it"),
        ({"baseline": "typo.txt"}, "does not exist"),
        ({"baseline": {"unknown": "text"}}, "no id matches"),
        ({"baseline": STORED_CLASSIFIER}, "is a classifier"),
        ({"missing": "ignore"}, "missing is 'ignore'"),
    ]:
        with pytest.raises(pyaccent.PyaccentError, match=message):
            pyaccent.evaluate(transcriber, spoken_corpus, **arguments)
    assert transcriber.signal_count == 0


@pytest.mark.parametrize(
    "arguments",
    [
        ["corpus.csv"],
        ["--hypotheses=hyp"],
        ["--hypotheses=hyp", "model", "corpus.csv"],
        ["--baseline=hyp", STORED_CLASSIFIER, "corpus.csv"],
    ],
)
def test_conflicting_arguments_are_usage_errors(cli, arguments):
    assert not cli("evaluate", *arguments, status=2).out


def test_the_python_function_evaluates_a_classifier(cli, spoken_corpus):
    result = pyaccent.evaluate(pyaccent.load_classifier(STORED_CLASSIFIER), spoken_corpus)
    (row,) = cli("evaluate", STORED_CLASSIFIER, spoken_corpus).rows
    assert (result.evaluation.accuracy, result.failures) == (float(row["accuracy"]), [])
    assert [decision.speaker for decision in result.row.decisions] == ["ann"]

"""Optional words and alternations of NIST's STM and CTM, scored against `sclite -D`."""

import re
from pathlib import Path

import numpy as np
import pytest

from pyaccent.io.text import read_text_table, read_tsv
from tests.support import write_files, write_wav

COUNT_COLUMNS = "words", "substitutions", "deletions", "insertions"


def import_stm(cli, stm, recordings=("show",), seconds=10, channel_count=1):
    for recording in recordings:
        samples = np.zeros((1000 * seconds, channel_count), np.int16)
        write_wav(f"bn/{recording}.wav", samples, 1000)
    Path("bn/reference.stm").write_text(stm)
    cli("prepare-corpus", "--corpus=bn", "bn", "data")


def format_ctm(text, start=0, recording="show"):
    tags = {"{": "<ALT_BEGIN>", "/": "<ALT>", "}": "<ALT_END>"}
    return "".join(
        f"{recording} 1 * * {tags[word]}\n"
        if word in tags
        else f"{recording} 1 {start + 0.1 + index / 100:.2f} 0.01 {word}\n"
        for index, word in enumerate(text.split())
    )


def score_ctm(cli, ctm):
    """Return the total counts in the order of `COUNT_COLUMNS`."""
    write_files("hypothesis", ctm=ctm)
    cli("score-ctm", "data", "hypothesis", "score")
    rows = read_tsv(Path("score/utterances.tsv"))
    return [sum(int(row[column]) for row in rows) for column in COUNT_COLUMNS]


@pytest.mark.parametrize(
    ("reference", "hypothesis", "expected"),
    [
        ("(%HESITATION) a (WEA-) weather (uh) report", "a weather report", [6, 0, 0, 0]),
        ("a (very) good day", "a fairly good", [4, 1, 1, 0]),
        ("(you know) yes", "know yes", [3, 0, 0, 0]),
        ("{we are / we're} { um / @ } live", "we're live", [2, 0, 0, 0]),
        ("{ [cough] / oh } $5 million [door slam]", "five million dollars", [3, 0, 0, 0]),
        ("up 5% to five million dollars", "up five percent to $5 million", [7, 0, 0, 0]),
        ("good evening", "good { night / evening }", [2, 0, 0, 0]),
    ],
)
def test_error_counts(cli, reference, hypothesis, expected):
    import_stm(cli, f"show 1 ann 0 5 {reference}\n")
    assert score_ctm(cli, format_ctm(hypothesis)) == expected


def test_training_text_has_no_markup_fragments_or_hesitations(cli):
    import_stm(cli, "show 1 ann 0 5 (%HESITATION) a (WEA-) (uh) { we are / we're } { @ / oh }\n")
    assert list(read_text_table(Path("data/text")).values()) == ["a uh we are"]


def test_an_edited_transcript_overrides_the_imported_reference(cli):
    import_stm(cli, "show 1 ann 0 5 (uh) good night\n")
    Path("data/text").write_text(Path("data/text").read_text().replace("night", "day"))
    assert score_ctm(cli, format_ctm("uh good day")) == [3, 0, 0, 0]


def test_references_survive_combining_with_a_plain_directory(cli):
    import_stm(cli, "show 1 ann 0 5 (uh) yes\nshow 1 ann 6 8 no\n")
    Path("data").rename("broadcast")
    write_files("plain", wav_scp="u bn/show.wav\n", text="u maybe\n", utt2spk="u u\n")
    cli("combine-data-dirs", "broadcast", "plain", "data")
    ctm = format_ctm("yes") + format_ctm("no", 6) + format_ctm("maybe", recording="u")
    assert score_ctm(cli, ctm) == [4, 0, 0, 0]


@pytest.mark.parametrize("text", ["a { b / c", "a } b {"])
def test_unbalanced_braces_are_rejected(cli, text):
    write_wav("bn/show.wav")
    Path("bn/show.stm").write_text(f"show 1 ann 0 1 {text}\n")
    error = cli("prepare-corpus", "--corpus=bn", "bn", "data", status=1).err
    assert "show.stm:1: the braces are unbalanced" in error


def test_a_ctm_of_other_recordings_is_rejected(cli):
    import_stm(cli, "show 1 ann 0 5 yes\n")
    write_files("hypothesis", ctm=format_ctm("yes", recording="show.wav"))
    assert "show.wav channel 1" in cli("score-ctm", "data", "hypothesis", "score", status=1).err


def test_random_references_are_scored_as_by_sclite(cli, sclite):
    rng = np.random.default_rng(0)
    words = list("abcd")
    items = [*words, "(a)", "(b)", "{ a / b c }", "{ @ / d }", "{ c / (d) / @ }"]
    stm, ctm = "", ""
    for start in range(300):
        reference = ["e", *rng.choice(items, rng.integers(8))]
        hypothesis = rng.choice([*words, "e", "{ a / c d }"], rng.integers(1, 9))
        stm += f"show 1 ann {start} {start + 1} {' '.join(rng.permutation(reference))}\n"
        ctm += format_ctm(" ".join(hypothesis), start)
    import_stm(cli, stm, seconds=300)
    actual = score_ctm(cli, ctm)
    for reference_path in ("bn/reference.stm", "score/stm"):
        assert actual == sclite("-D", "-r", reference_path, "stm", "-h", "hypothesis/ctm", "ctm")


def test_the_shared_optional_words(cli, formats):
    import_stm(cli, (formats / "transcripts/optional-words.stm").read_text(), ["s"])
    for text in ("the news i am here", "the th news i'm uh here"):
        assert score_ctm(cli, format_ctm(text, recording="s"))[1:] == [0, 0, 0]


def test_nists_sample_has_sclites_counts(cli, formats):
    """Normalisation splits four of the 1,779 words, and gaps between segments are not scored."""
    stm = (formats / "transcripts/reference.stm").read_text()
    import_stm(cli, stm, ["2347", "3129"], seconds=700, channel_count=2)
    word_count, *errors = score_ctm(cli, (formats / "transcripts/hypothesis.ctm").read_text())
    assert word_count == 1779 + 4
    assert sum(errors) == pytest.approx(937, abs=8)  # the number of words in the gaps


def test_words_in_a_segment_without_speech_are_insertions(cli, sclite):
    import_stm(cli, "show 1 ann 0 2 good day\nshow 1 inter_segment_gap 2 4 <o>\nshow 1 bo 4 6 hi\n")
    ctm = format_ctm("good") + format_ctm("day two", 2) + format_ctm("hi", 4)
    assert score_ctm(cli, ctm) == [3, 0, 1, 2]
    assert sclite("-D", "-r", "score/stm", "stm", "-h", "hypothesis/ctm", "ctm") == [3, 0, 1, 2]


def test_speakers_are_mapped_optimally_for_the_diarisation_error(cli):
    """Mapping the longest overlap (a, x: 10 s) first would match 10 s instead of 18 s."""
    for directory, turns in {
        "reference": [("a", 0, 19.5), ("b", 19.5, 29)],
        "hypothesis": [("x", 0, 10.25), ("y", 10.25, 19.5), ("x", 19.5, 29)],
    }.items():
        turns = {f"{turn[0]}-{index}": turn for index, turn in enumerate(turns)}
        write_files(
            directory,
            wav_scp="show show.wav\n",
            segments="".join(
                f"{key} show {start} {end}\n" for key, (_, start, end) in sorted(turns.items())
            ),
            utt2spk="".join(f"{key} {key[0]}\n" for key in sorted(turns)),
        )
    log = cli("score-partition", "reference", "hypothesis", "score").err
    assert re.search(r"confused ([0-9.]+)%", log)[1] == f"{100 * 10 / 28:.1f}"

"""The broadcast news importer, on generated corpora and on NIST's sample files."""

import itertools
from pathlib import Path

import numpy as np
import pytest

from pyaccent.corpora.broadcast_transcripts import read_show_transcript
from pyaccent.io.text import read_text_table
from pyaccent.lang.text import normalise_text
from tests.support import write_files, write_transcript, write_wav

TURNS = [
    ("Renée", "f", 1.0, 4.0, "good evening"),
    ("Sam", "m", 4.5, 9.0, "thank you and hello"),
    ("spkr_1", "m", 12.0, 15.0, "it was loud"),
]


def write_show_corpus(transcript_format, shows=("one",), turns=TURNS, seconds=20):
    for show in shows:
        write_wav(f"bn/audio/{show}.sph", np.zeros(8000 * seconds, np.int16), format="NIST")
        write_transcript(Path("bn/transcripts"), show, transcript_format, turns)


def import_segments(cli):
    """Import bn/ as all/. Return each segment's (start, end, normalised text), and the log."""
    messages = cli("prepare-corpus", "--corpus=bn", "bn", "all").err
    cli("validate-data-dir", "all")
    segment_lines = read_text_table(Path("all/segments"))
    segments = []
    for utterance, text in read_text_table(Path("all/text")).items():
        _, start, end = segment_lines[utterance].split()
        segments.append((float(start), float(end), " ".join(normalise_text(text))))
    return sorted(segments), messages


@pytest.mark.parametrize("transcript_format", ["1996", "1997", "utf", "stm"])
def test_every_format_gives_the_same_segments(cli, transcript_format):
    write_show_corpus(transcript_format)
    assert import_segments(cli)[0] == [(start, end, text.upper()) for *_, start, end, text in TURNS]
    assert "one-Renée" in read_text_table(Path("all/spk2utt"))
    has_genders = transcript_format != "1996"
    assert Path("all/spk2gender").exists() == has_genders


def test_overlapped_foreign_and_empty_segments_are_excluded(cli):
    write_show_corpus("1997", turns=[])
    Path("bn/transcripts/one.sgml").write_text(
        """<episode filename=one.sph>
        <section type=nontrans startTime=0 endTime=1></section>
        <turn speaker=Al spkrtype=male startTime=1 endTime=9>
        {breath} %uh ^Paris and _C_N_N [door slam] said <comment> spelling? </comment> so.
        <time sec=3> at <overlap startTime=3.5 endTime=4> once </overlap>
        <time sec=5> <foreign language=French> bonjour </foreign>
        <time sec=6> {laugh}
        <time sec=7> <unclear> good </unclear> night
        </turn>
        <turn speaker=Bo spkrtype=female startTime=10 endTime=13> we both </turn>
        <turn speaker=Cy spkrtype=female startTime=12 endTime=15> talk now </turn>
        </episode>"""
    )
    assert import_segments(cli)[0] == [(1, 3, "UH PARIS AND C.N.N. SAID SO"), (7, 9, "GOOD NIGHT")]


def test_segments_past_the_end_of_the_audio_are_reported(cli):
    write_show_corpus("stm", seconds=10)
    segments, messages = import_segments(cli)
    assert len(segments) == 2
    assert "one.stm:3: this segment and 0 more run past the end" in messages


def test_shows_are_split_whole_and_no_named_speaker_is_in_two_sets(cli):
    shows = [f"show{index}" for index in range(8)]
    write_show_corpus("1997", shows)
    rows = "".join(f"{show}.sph;{'NS'[index % 2]}\n" for index, show in enumerate(shows))
    Path("bn/regions.csv").write_text("Shows\n\nShow;Region\n" + rows)
    import_segments(cli)
    shows_by_set = {}
    people_by_set = {}
    for name in ("train", "dev", "test"):
        cli("select-set", "all", name, name)
        shows_by_set[name] = set(read_text_table(Path(name, "wav.scp")))
        people_by_set[name] = set(read_text_table(Path(name, "spk2person")).values())
        assert set(read_text_table(Path(name, "utt2lang")).values()) == {"N", "S"}
    for first, second in itertools.combinations(shows_by_set, 2):
        assert shows_by_set[first].isdisjoint(shows_by_set[second])
        assert people_by_set[first].isdisjoint(people_by_set[second])
    assert {"renée", "sam"} < people_by_set["test"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("transcripts/one.stm", "one 1 Al 1,5 2 hello\n", "one.stm:1: expected a time"),
        ("regions.tsv", "show\tregion\ntwo\tUS\n", "no region for the show one"),
    ],
)
def test_invalid_transcripts_and_region_tables_are_reported(cli, name, text, message):
    write_show_corpus("stm")
    Path("bn", name).write_text(text)
    assert message in cli("prepare-corpus", "--corpus=bn", "bn", "all", status=1).err


def test_nist_sample_stm_and_utf_files_are_parsed(formats):
    segments = read_show_transcript(formats / "transcripts/reference.stm")
    assert len(segments) == 61
    assert len({segment.speaker for segment in segments}) == 4
    assert len({(segment.show, segment.channel) for segment in segments}) == 4
    words = {word for segment in segments for word in segment.words}
    assert not [word for word in words if set(word) & set("{}/<>@") or ";tag" in word]
    assert segments[0].words[:2] == ["i've", "um"]

    first, second = read_show_transcript(formats / "transcripts/sample.utf")
    assert (first.start, first.end, second.start, second.end) == (49.0, 51.775, 53.075, 62.875)
    assert " ".join(first.words) == "Hi guys. uh Good we're morning's everybody here."
    expected = "I want to introduce myself. uh My name is uh Shrida Dasari and"
    assert expected in " ".join(second.words)


def test_a_ctm_with_nist_tags_and_alternations_is_scored(cli):
    write_show_corpus("stm", turns=TURNS[:1])
    import_segments(cli)
    timed_words = [
        "1 1 GOOD;tag",
        "* * <ALT_BEGIN>",
        "2 1 night 0.9",
        "* * <ALT>",
        "2 1 evening",
        "* * <ALT_END>",
        "3 0.5 all",
    ]
    lines = [";; a comment", "", *(f"one A {timed_word}" for timed_word in timed_words)]
    write_files("decode", ctm="\r\n".join(lines))
    assert "[1 / 2: 1 ins, 0 del, 0 sub]" in cli("score-ctm", "all", "decode", "score").err
    write_files("decode", ctm="one 1 1,5 1 good\n")
    assert "ctm:1: expected a rec" in cli("score-ctm", "all", "decode", "score", status=1).err

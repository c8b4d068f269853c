"""Label files, subtitles and TextGrids as the transcript beside a recording."""

from pathlib import Path

import pytest

from pyaccent.corpora.transcript_files import resolve_transcript
from pyaccent.errors import PyaccentError
from pyaccent.io.text import read_text_table
from tests.support import write_files, write_wav

SENTENCE = "Tea & cake at 4"
TEXTGRID_HEADER = 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n'


def format_textgrid(tiers):
    """Return Praat's short text format, without a final newline."""
    fields = [0, 9, "<exists>", len(tiers)]
    for name, intervals in tiers.items():
        fields += ['"IntervalTier"', f'"{name}"', 0, 9, len(intervals)]
        for start, end, label in intervals:
            fields += [start, end, f'"{label}"']
    return TEXTGRID_HEADER + "\n".join(map(str, fields))


def import_transcript(cli, suffix, content, status=0):
    """Return the imported text, or the error output if `status` is not 0."""
    write_wav("corpus/north/ann/take.wav")
    raw = content if isinstance(content, bytes) else content.encode()
    Path(f"corpus/north/ann/take{suffix}").write_bytes(raw)
    outcome = cli("prepare-corpus", "--corpus=folders", "corpus", "data", status=status)
    return outcome.err if status else "".join(read_text_table(Path("data/text")).values())


TRANSCRIPTS = {
    "htk": (".lab", "0 900000 sil\n900000 2000000 Tea\n2000000 3000000 &\n"
            "3000000 4000000 cake\n4000000 5000000 at\n5000000 6000000 4\n///\n0 900000 tee\n"),
    "htk with phones": (".lab", "0 100000 t -8.5 Tea\n100000 200000 iy -3.0\n"
                        "200000 300000 n -2 &\n300000 400000 k -1.5 cake -9.1\n"
                        "400000 500000 t -1.0 at\n500000 600000 f -1.0 4\n"),
    "timit": (".txt", "0 46797 Tea & cake at 4\n"),
    "audacity": (".txt", "0.000000\t1.250000\tTea & cake\n1.250000\t2.000000\tat 4\n"),
    "srt": (".srt", "\ufeff1\r\n00:00:00,000 --> 00:00:01,000\r\n<i>Tea &amp; cake</i>\r\n\r\n"
            "2\r\n00:00:01,000 --> 00:00:02,000\r\n{\\an8}at\r\n4\r\n"),
    "vtt": (".vtt", "WEBVTT\n\nfirst\n00:00.000 --> 00:01.000 line:0\n<v Ann>Tea <00:00.500>&amp; "
            "<00:00.700>cake\n\nNOTE not spoken\n\nsecond\n00:01.000 --> 00:02.000\nat 4\n"),
    "aligned textgrid": (".TextGrid", format_textgrid({
        "ann - phones": [(0, 1, "T"), (1, 9, "IY1")],
        "ann - words": [(0, 1, "Tea & cake"), (1, 2, "sp"), (2, 3, ""), (3, 9, "at 4")],
    })),
    "utf-16 textgrid of two speakers": (".TextGrid", format_textgrid({
        "Zoë": [(0, 1, "Tea"), (2, 9, "at 4")], "Bo": [(1, 2, "& cake")],
    }).encode("utf-16")),
}  # fmt: skip


@pytest.mark.parametrize("name", TRANSCRIPTS)
def test_only_the_words_are_imported(cli, name):
    assert import_transcript(cli, *TRANSCRIPTS[name]) == SENTENCE


@pytest.mark.parametrize("text", ["1999 2000 were dry", "1 2 3\n4 5 6", "1,000 20,000 or more"])
def test_spoken_numbers_are_not_parsed_as_times(cli, text):
    assert import_transcript(cli, ".lab", text) == " ".join(text.split())


@pytest.mark.parametrize(
    ("suffix", "content", "message"),
    [
        (".lab", "0 200000 tea\n200000 cake\n", "take.lab:2: expected a start time"),
        (".lab", "0 200000 t tea\n200000 300000 iy\n", "take.lab:1: the label 't tea'"),
        (".lab", "#!MLF!#\n", "master label file"),
        (".lab", "separator ;\nnfields 1\n#\n0.25 125 tea\n", "take.lab:4: found an xwaves label"),
        (".txt", "1\n00:00:00,000 --> 00:00:01,000\ntea\n", "take.txt:2: found subtitle times"),
        (".srt", "tea\n", "found no cue times"),
        (".srt", "1\n00:00:00 --> 00:00:01\ntea\n", "take.srt:2: malformed times"),
        (".TextGrid", "tea\n", "not a valid TextGrid"),
        (".TextGrid", format_textgrid({"a": [(0, 1, "x"), (1, 9, "y")]})[:-6], "truncated"),
        (
            ".TextGrid",
            format_textgrid({"text": [(0, 9, "tea")], "gloss": [(0, 9, "Tee")]}),
            "the tiers 'text' and 'gloss'",
        ),
    ],
)
def test_malformed_transcripts_are_rejected(cli, suffix, content, message):
    assert message in import_transcript(cli, suffix, content, status=1)


def test_a_colour_code_in_a_key_does_not_lose_the_transcript(cli):
    write_files("data", wav_scp="u u.wav\nv v.wav\n", text="\x1b[32mu tea\x1b[0m\nv at\n")
    assert "text:1: " in cli("prepare-dict", "data", "dict", status=1).err


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("talk.srt", "My father washed a pair of boots on the way home."),
        ("talk.TextGrid", "My father washed a pair of boots on the way home."),
        ("htk.lab", "My father washed"),
    ],
)
def test_the_shared_transcripts(cli, formats, name, expected):
    path = formats / "transcripts" / name
    assert import_transcript(cli, path.suffix, path.read_bytes()) == expected


@pytest.mark.parametrize(
    "name",
    [
        *("talk.txt", "talk.tx", "talk.text", "TALK.DOCX", "my talk.TextGrid", "my talk.sr"),
        *("texts/talk", "texts\\talk", "./my talk", "C:\\my talk", "talk_01", "present/my talk"),
    ],
)
def test_a_missing_path_is_never_returned_as_words(name):
    Path("present").mkdir()
    with pytest.raises(PyaccentError, match="does not exist"):
        resolve_transcript(name)


@pytest.mark.parametrize(
    "text",
    ["yes", "Yes.", "U.S.A", "3.14", "at 9 a.m", "tea and/or milk", "Stop.Go on", "a.txt\nb.txt"],
)
def test_words_that_are_unlike_a_path_are_returned(text):
    assert resolve_transcript(text) == text

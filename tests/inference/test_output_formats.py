"""Transcripts as text, subtitles, TextGrids, CTM, RTTM and JSON. All the speech is synthetic."""

import html
import json
import re
import subprocess
from pathlib import Path

import av
import numpy as np
import pysubs2
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from praatio import textgrid

import pyaccent
from pyaccent.inference.classifier import AccentModel
from pyaccent.inference.output_formats import format_textgrid
from pyaccent.inference.transcript import (
    Transcript,
    TranscriptSegment,
    Word,
    find_skipped_intervals,
)
from tests.fake_transcriber import FakeTranscriber, install_fake_transcriber
from tests.support import ROOT, synthesise_speech, write_wav

STORED_RECOGNISER = ROOT / "tests/asr/stored/1"
STORED_CLASSIFIER = ROOT / "tests/accent/stored/1"


@pytest.fixture
def transcriber(monkeypatch):
    return install_fake_transcriber(monkeypatch)


def make_transcript(texts, word_seconds=0.4):
    words = [
        Word(text, index * word_seconds, (index + 1) * word_seconds, 1.0)
        for index, text in enumerate(texts)
    ]
    end = words[-1].end
    return Transcript([TranscriptSegment(0.0, end, "speaker1", "f", None, words)], end)


def test_an_ampersand_stays_in_subtitles():
    transcript = make_transcript(["AT&T"])
    assert transcript.as_srt() == "1\n00:00:00,000 --> 00:00:00,400\nAT&T\n\n"
    assert transcript.as_vtt() == "WEBVTT\n\n1\n00:00:00.000 --> 00:00:00.400\nAT&T\n\n"


@example([r"{\p1}", r"C:\new\Notes", "<unk>", "-->", "&lt;", "&copy"], 0.0, "srt")
@given(
    st.lists(st.text("aNnhp1.\\{}<>&;-#lté", min_size=1, max_size=9), min_size=1, max_size=60),
    st.sampled_from([0.0, 0.3, 2.0]),
    st.sampled_from(["srt", "vtt"]),
)
def test_subtitles_keep_every_word_in_short_cues(texts, word_seconds, file_format):
    transcript = make_transcript(texts, word_seconds)
    cues = pysubs2.SSAFile.from_string(getattr(transcript, f"as_{file_format}")(), file_format)
    lines = [html.unescape(cue.text).replace("\u2060", "") for cue in cues]
    assert " ".join(lines) == transcript.text
    assert all(len(line) < 100 for line in lines)
    assert all(cue.duration > 0 for cue in cues)


@pytest.mark.parametrize("file_format", ["srt", "vtt"])
def test_ffmpeg_reads_the_speakers_and_times_of_subtitles(cli, transcriber, file_format):
    cli(
        "transcribe",
        f"--format={file_format}",
        "--num-speakers=2",
        "--output-dir=.",
        "m",
        write_wav("a.wav"),
    )
    with av.open(f"a.{file_format}") as container:
        cues = [(packet.pts, bytes(packet)) for packet in container.demux() if packet.size]
    assert cues == [(100, b"[speaker1] GOOD EVENING"), (1600, b"[speaker2] GOOD EVENING")]


@example([], 0.0)
@given(
    st.lists(st.tuples(st.integers(0, 10), st.integers(0, 3)), max_size=12),
    st.sampled_from([0.004, 1.0]),
)
def test_praatio_reads_every_word_of_a_textgrid_whatever_its_length(starts_and_lengths, seconds):
    words = [
        (start / 10, (start + length) / 10, f'"word"{index}')
        for index, (start, length) in enumerate(sorted(starts_and_lengths))
    ]
    Path("a.TextGrid").write_text(format_textgrid(seconds, {"words": words, "empty": []}))
    grid = textgrid.openTextgrid("a.TextGrid", includeEmptyIntervals=False, reportingMode="error")
    assert [entry.label for entry in grid.getTier("words").entries] == [word[2] for word in words]
    assert grid.maxTimestamp == pytest.approx(seconds, abs=0.01)


@given(st.lists(st.tuples(st.integers(0, 24), st.integers(1, 6))))
def test_skipped_intervals_are_the_complement_of_the_decoded_ones(starts_and_lengths):
    decoded = [(start, start + length) for start, length in starts_and_lengths]
    is_skipped = np.ones(20, bool)
    for start, end in decoded:
        is_skipped[start:end] = False
    skipped = find_skipped_intervals(decoded, 20)
    actual = [second for start, end in skipped for second in range(int(start), int(end))]
    assert actual == np.flatnonzero(is_skipped).tolist()


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ([], "GOOD EVENING"),
        (["--num-speakers=2"], "[speaker1] GOOD EVENING [speaker2] GOOD EVENING"),
        (["--num-speakers=2", "--speaker-labels=false"], "GOOD EVENING GOOD EVENING"),
    ],
)
def test_text_is_one_row_of_two_cells(cli, transcriber, options, expected):
    assert cli("transcribe", *options, "m", write_wav("a.wav")).out == f"a.wav\t{expected}\n"


def test_an_accent_model_labels_each_speaker(cli, transcriber):
    clips = [synthesise_speech(1, accent, 1.5) for accent in ("east", "north")]
    write_wav("a.wav", np.concatenate(clips))
    arguments = (
        "transcribe",
        f"--accent-model={STORED_CLASSIFIER}",
        "--num-speakers=2",
        "m",
        "a.wav",
    )
    expected = "a.wav\t[speaker1, east] GOOD EVENING [speaker2, north] GOOD EVENING\n"
    assert cli(*arguments).out == expected
    row = json.loads(cli(*arguments, "--accent-by=show", "--format=jsonl").out)
    assert len({(item["accent"], item["accent_probability"]) for item in row["segments"]}) == 1


def test_skipped_audio_is_reported(cli, transcriber):
    result = cli("transcribe", "--format=jsonl", "m", write_wav("a.wav"), write_wav("b.wav"))
    assert [json.loads(line)["skipped_seconds"] for line in result.out.splitlines()] == [0.5, 0.5]
    assert "skipped 1.0 s of 4.0 s (25%)" in result.err
    assert "No words" not in result.err


def test_recordings_without_words_are_named(cli, transcriber, monkeypatch):
    monkeypatch.setattr(transcriber, "_transcribe_mono", lambda *_: Transcript([], 2.0))
    result = cli("transcribe", "m", write_wav("a.wav"))
    assert result.out == "a.wav\t\n"
    assert "No words in a.wav." in result.err


@pytest.mark.parametrize(
    "file_format", ["text", "ctm", "json", "jsonl", "srt", "vtt", "textgrid", "rttm"]
)
def test_each_method_of_a_transcript_returns_the_commands_file(cli, transcriber, file_format):
    write_wav("a.wav", synthesise_speech(seconds=3))
    cli(
        "transcribe",
        f"--format={file_format}",
        "--num-speakers=2",
        "--output-dir=out",
        "m",
        "a.wav",
    )
    (path,) = Path("out").glob("a.*")
    arguments = {"ctm": ["a"], "rttm": ["a"], "json": ["a.wav"], "jsonl": ["a.wav"]}
    method = getattr(transcriber.transcribe("a.wav", num_speakers=2), f"as_{file_format}")
    assert method(*arguments.get(file_format, [])) == path.read_text()
    assert "speaker2" in path.read_text() or file_format == "ctm"


def test_a_ctm_has_file_stems_unless_they_collide(cli, transcriber):
    paths = [write_wav(path) for path in ("calls/may.1.wav", "calls/b.wav", "other/b.wav")]
    lines = cli("transcribe", "--format=ctm", "m", *paths).out.splitlines()
    assert [line.split()[0] for line in lines[::2]] == ["may.1", "calls/b.wav", "other/b.wav"]


@pytest.mark.parametrize(("left_gain", "expected_channel"), [(0, "2"), (0.9, "1")])
def test_nist_formats_have_the_channel_with_speech(cli, transcriber, left_gain, expected_channel):
    samples = synthesise_speech()
    write_wav("a.wav", np.column_stack([left_gain * samples, samples]).astype(np.int16))
    assert cli("transcribe", "--format=ctm", "m", "a.wav").out.split()[1] == expected_channel
    assert cli("transcribe", "--format=rttm", "m", "a.wav").out.split()[2] == expected_channel
    assert pyaccent.diarise("a.wav").channel_index + 1 == int(expected_channel)


def test_subtitles_distinguish_the_speakers_of_two_channels(cli, transcriber):
    write_wav("a.wav", np.column_stack([synthesise_speech(1), synthesise_speech(2)]))
    srt = cli("transcribe", "--format=srt", "m", "a.wav").out
    assert re.findall(r"\[.*\]", srt) == ["[channel0 speaker1]", "[channel1 speaker1]"]


@pytest.mark.parametrize(
    ("command", "model_class", "method_name"),
    [("classify", AccentModel, "predict"), ("transcribe", FakeTranscriber, "_transcribe_mono")],
)
def test_an_interrupt_leaves_the_finished_rows_as_valid_json(
    cli, monkeypatch, transcriber, command, model_class, method_name
):
    method = getattr(model_class, method_name)
    calls = []

    def interrupt_third_call(*arguments):
        calls.append(arguments)
        if len(calls) >= 3:
            raise KeyboardInterrupt
        return method(*arguments)

    monkeypatch.setattr(model_class, method_name, interrupt_third_call)
    paths = [write_wav(f"{number}.wav") for number in range(4)]
    output = cli(command, "--format=json", "--nj=1", STORED_CLASSIFIER, *paths, status=130).out
    assert [row["recording"] for row in json.loads(output)] == ["0.wav", "1.wav"]


def test_hotwords_are_the_distinct_lines_of_the_file(cli, transcriber):
    Path("terms").write_bytes("\ufeff# names\r\n AT&T \r\n\r\nZoe\u0308  Li\r\nAT&T\r\n#1".encode())
    cli("transcribe", "--hotwords=terms", "m", write_wav("a.wav"))
    assert transcriber.options.hotwords == ("AT&T", "Zo\u00eb Li", "#1")


@pytest.mark.parametrize(
    ("option", "status", "message"),
    [
        ("--beam-size=5", 2, "--beam-size is only for Whisper"),
        ("--hotwords=terms", 2, "--hotwords is only for Whisper"),
        ("--hotwords=empty", 1, "empty has no hotwords"),
        ("--num-speakers=0", 2, "--num-speakers is 0"),
    ],
)
def test_an_unusable_option_is_refused(cli, option, status, message):
    Path("terms").write_text("AT&T\n")
    Path("empty").write_text("\n")
    result = cli("transcribe", option, STORED_RECOGNISER, write_wav("a.wav"), status=status)
    assert message in result.err


def test_md_eval_scores_the_rttm_of_diarise(cli, require):
    require("espeak-ng")
    require("sctk")
    sentence = "the nurse bought four books today, and then she walked back to the station"
    subprocess.run(["espeak-ng", "-w", "my call.wav", sentence], check=True)
    rttm = cli("diarise", "--num-speakers=1", "my call.wav").out
    diarisation = pyaccent.diarise("my call.wav", num_speakers=1)
    assert diarisation.as_rttm("my call") == rttm
    assert diarisation.speakers == ["speaker1"]
    Path("system").write_text(rttm)
    Path("reference").write_text(
        f"SPEAKER my=20call 1 0 {diarisation.seconds - 0.3} <NA> <NA> nurse <NA> <NA>\n"
    )
    command = "sctk md-eval -c 0.25 -r reference -s system".split()
    report = subprocess.check_output(command, text=True)
    assert float(re.search(r"DIARIZATION ERROR = ([0-9.]+)", report)[1]) < 15

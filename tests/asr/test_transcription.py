"""Unsegmented recordings: assembled shows, their diarisation, and `pyaccent transcribe`."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import soundfile

import pyaccent
from pyaccent.diarisation.music import find_installed_music, read_music_tracks
from pyaccent.inference.recogniser import RECOGNISER_FORMAT_VERSION
from pyaccent.io.text import read_json, read_text_table
from tests.asr.scoring import read_error_counts


def test_the_diarisation_error_is_low_and_matches_md_eval(cli, shows_dir, require):
    require("sctk")
    cli("score-partition", shows_dir / "shows", shows_dir / "diarisation", "score")
    _, header, (cells,) = read_json(Path("score/tables.json"))["partition"]
    actual = dict(zip(header, map(float, cells), strict=True))
    Path("uem").write_text("show0001 1 0 9999\n")
    options = (
        "-c",
        "0.25",
        "-u",
        "uem",
        "-r",
        shows_dir / "shows/rttm",
        "-s",
        shows_dir / "diarisation/rttm",
    )
    report = subprocess.check_output(["sctk", "md-eval", *options], text=True)
    expected = float(re.search(r"DIARIZATION ERROR = ([0-9.]+)", report)[1])
    assert actual["diarisation error"] == pytest.approx(expected, abs=0.3)
    assert expected < 10
    assert actual["right gender"] > 97


def test_score_ctm_matches_sclite(cli, shows_dir, sclite):
    Path("ctm").mkdir()
    ctm = cli(
        "transcribe", "--format=ctm", shows_dir / "model", shows_dir / "shows/show0001.wav"
    ).out
    rows = [line.split() for line in ctm.splitlines()]
    del rows[::7]  # so that there are errors to count
    Path("ctm/ctm").write_text("".join(" ".join(row) + "\n" for row in rows))
    cli("score-ctm", shows_dir / "shows", "ctm", "score")
    actual = read_error_counts("score")
    assert sclite("-r", shows_dir / "shows/stm", "stm", "-h", "ctm/ctm", "ctm") == actual
    assert sum(actual[1:]) < 0.3 * actual[0]


def test_a_moved_model_gives_the_same_words_in_every_format(cli, shows_dir):
    shutil.copytree(shows_dir / "model", "moved")
    show = shows_dir / "shows/show0001.wav"
    transcript = pyaccent.load_recogniser("moved").transcribe(soundfile.read(show))
    stm_lines = (shows_dir / "shows/stm").read_text().splitlines()
    reference_word_count = sum(len(line.split()[5:]) for line in stm_lines)
    assert len(transcript.words) == pytest.approx(reference_word_count, rel=0.1)
    assert all(segment.speaker.startswith("speaker") for segment in transcript.segments)
    assert {segment.gender for segment in transcript.segments} == {"f", "m"}
    arguments = "transcribe", "--speaker-labels=false", "moved", show
    assert cli(*arguments).out == f"{show}\t{transcript.text}\n"

    (row,) = json.loads(cli("transcribe", "--format=json", "--nj=1", "moved", show).out)
    assert row["segments"][0]["words"][0] == vars(transcript.words[0])

    srt = cli(*arguments, "--format=srt").out
    subtitles = [block.split("\n") for block in srt.strip().split("\n\n")]
    assert " ".join(lines[2] for lines in subtitles) == transcript.text
    assert re.fullmatch(r"00:00:0\d,\d{3} --> 00:00:\d\d,\d{3}", subtitles[0][1])

    textgrid = cli("transcribe", "--format=textgrid", "moved", show).out
    word_tier = textgrid.partition('name = "words"')[2]
    intervals = re.findall(r'xmin = (\S+)\s+xmax = (\S+)\s+text = "(.*)"', word_tier)
    starts, ends, texts = zip(*intervals, strict=True)
    assert starts[1:] == ends[:-1]
    assert " ".join(filter(None, texts)) == transcript.text


def test_silence_noise_and_tiny_clips_give_no_words_and_no_error(cli, shows_dir):
    rng = np.random.default_rng(0)
    clips = {
        "silence": np.zeros(48000),
        "noise": rng.normal(0, 0.1, 48000),
        "tiny": rng.normal(0, 0.1, 50),
    }
    for name, samples in clips.items():
        soundfile.write(f"{name}.wav", samples, 16000)
    names = [f"{name}.wav" for name in clips]
    assert cli("transcribe", shows_dir / "model", *names).out == "".join(
        f"{name}\t\n" for name in names
    )


def test_a_minute_of_held_out_music_gives_fewer_than_five_words(shows_dir):
    if not find_installed_music():
        pytest.skip("asterisk-moh-opsound-wav is not installed")
    track = read_music_tracks(find_installed_music(), for_training=False)[0]
    model = pyaccent.load_recogniser(shows_dir / "model")
    transcript = model.transcribe((track.samples[0, :480_000], track.rate))
    assert len(transcript.words) < 5


def test_a_recording_of_one_speaker_gets_one_speaker_label(shows_dir):
    audio_paths = read_text_table(shows_dir / "test/wav.scp")
    clips = [soundfile.read(path)[0] for key, path in audio_paths.items() if key.startswith("f4")]
    transcript = pyaccent.load_recogniser(shows_dir / "model").transcribe(
        (np.concatenate(clips), 16000)
    )
    assert {segment.speaker for segment in transcript.segments} == {"speaker1"}


def test_the_first_word_of_a_one_second_clip_is_recognised(shows_dir):
    samples, rate = soundfile.read(read_text_table(shows_dir / "test/wav.scp")["f4-0"])
    transcript = pyaccent.load_recogniser(shows_dir / "model").transcribe((samples[:rate], rate))
    reference = read_text_table(shows_dir / "test/text")["f4-0"]
    assert transcript.words[0].text == reference.upper().split()[0]


def test_each_channel_of_a_call_is_transcribed_despite_a_missing_file(cli, shows_dir):
    audio_paths = read_text_table(shows_dir / "test/wav.scp")
    first, second = (soundfile.read(audio_paths[key])[0] for key in ("f4-0", "m7-0"))
    left_channel = np.pad(first, (0, len(second)))
    right_channel = np.pad(second, (len(first), 0))
    soundfile.write("call.wav", np.column_stack([left_channel, right_channel]), 16000)
    result = cli("transcribe", shows_dir / "model", "missing.wav", "call.wav", status=1)
    recordings = [line.split("\t")[0] for line in result.out.splitlines()]
    assert recordings == ["call.wav#0", "call.wav#1"]
    assert "missing.wav does not exist" in result.err


def test_srt_output_rejects_several_recordings(cli, shows_dir):
    show = shows_dir / "shows/show0001.wav"
    stderr = cli("transcribe", "--format=srt", shows_dir / "model", show, show, status=2).err
    assert "one recording" in stderr


def test_a_model_of_the_other_kind_is_refused(cli, shows_dir, trained):
    assert "another kind" in cli("transcribe", trained / "model", "a.wav", status=1).err
    assert "another kind" in cli("classify", shows_dir / "model", "a.wav", status=1).err


def test_stored_models_of_every_format_version_transcribe_correctly(asr_dir):
    key, text = next(iter(read_text_table(asr_dir / "test/text").items()))
    versions = sorted(Path(__file__).with_name("stored").iterdir())
    assert [path.name for path in versions] == [
        str(index + 1) for index in range(RECOGNISER_FORMAT_VERSION)
    ]
    for path in versions:
        transcript = pyaccent.load_recogniser(path).transcribe(
            read_text_table(asr_dir / "test/wav.scp")[key]
        )
        assert transcript.text == text.upper()

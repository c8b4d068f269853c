"""Inputs, --output-dir, resuming and --cmd of the commands on recordings. Speech is synthetic."""

import io
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyaccent.errors import PyaccentError
from pyaccent.inference.inputs import InputUtterance
from pyaccent.inference.output_tree import plan_output_files
from tests.fake_transcriber import install_fake_transcriber
from tests.support import ROOT, synthesise_speech, write_files, write_wav

STORED_CLASSIFIER = ROOT / "tests/accent/stored/1"
LAUNCHER = ROOT / "tests/runtime/launcher.sh"
SAMPLES = synthesise_speech()


@pytest.fixture(autouse=True)
def transcriber(monkeypatch):
    return install_fake_transcriber(monkeypatch)


def write_wavs(*paths):
    return [write_wav(path, SAMPLES) for path in paths]


def list_outputs(directory="out"):
    return sorted(
        str(path.relative_to(directory))
        for path in Path(directory).rglob("[!.]*")
        if path.is_file()
    )


def list_recording_names(result):
    return [line.split("\t")[0] for line in result.out.splitlines()]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("list.txt", "calls/a.wav\ncalls/b c.wav\n"),
        ("list", '\ufeff# calls\r\n\r\n calls/a.wav \r\n"calls/b c.wav"\r\ncalls/a.wav'),
        ("list.lst", "calls/a.wav\0calls/b c.wav\0"),
        ("list.txt", "calls\ncalls/a.wav\n"),
        ("calls/list.txt", "a.wav\nb c.wav\n"),
        ("calls/no-header.csv", "a.wav\nb c.wav\n"),
        ("calls/table.csv", "Speaker;File name\nx;a.wav\ny;b c.wav\n"),
    ],
)
def test_lists_and_tables_name_recordings(cli, name, content):
    write_wavs("calls/a.wav", "calls/b c.wav")
    Path(name).write_bytes(content.encode())
    assert list_recording_names(cli("transcribe", "m", name)) == ["calls/a.wav", "calls/b c.wav"]


@pytest.mark.parametrize(
    ("argument", "content", "expected"), [("-", "a.wav\n", "a.wav"), ("scp:-", "x a.wav\n", "x")]
)
def test_standard_input_names_recordings(cli, monkeypatch, argument, content, expected):
    write_wavs("a.wav")
    stream = io.BufferedReader(io.BytesIO(content.encode()))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(stream))
    assert list_recording_names(cli("transcribe", "m", argument)) == [expected]


def test_only_an_scp_argument_runs_commands(cli):
    write_wavs("a.wav")
    write_files(".", wav_scp="x touch ran; cat a.wav |\n", paths="touch ran; cat a.wav |\n")
    assert "give scp:wav.scp" in cli("transcribe", "m", "wav.scp", status=1).err
    cli("transcribe", "m", "paths", status=1)
    assert not Path("ran").exists()
    assert cli("transcribe", "m", "scp:wav.scp").out == "x\tGOOD EVENING\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("list.txt", b"a.wav\nmissing.wav\n", "list.txt:2: missing.wav does not exist"),
        ("list.txt", b"", "list.txt is read as a list of paths, and it is empty"),
        ("talk.txt", b"Good evening.\nHello.\n", "none of its lines names a recording"),
        ("list.txt", "a.wav".encode("utf-16"), "Save it as UTF-8"),
        ("calls/list.txt", b"a.wav\n", "both a.wav and calls/a.wav exist"),
        ("table.tsv", b"path\na.wav\nmissing.wav\n", "table.tsv:3: there is no file"),
        ("scp:list", b"a.wav\n", "list:1: expected an id and a path"),
        ("scp:list", b"x a.wav\nx a.wav\n", "list:2: the id x is repeated"),
        ("empty.wav", b"", "empty.wav is empty"),
    ],
)
def test_a_bad_input_is_reported_and_later_ones_are_processed(cli, name, content, message):
    write_wavs("a.wav", "calls/a.wav", "last.wav")
    Path(name.removeprefix("scp:")).write_bytes(content)
    result = cli("transcribe", "m", name, "last.wav", status=1)
    assert message in result.err
    assert list_recording_names(result)[-1] == "last.wav"


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        (["in"], ["a.srt", "may/a.flac.srt", "may/a.wav.srt", "may/b.1.srt"]),
        (["in/may/b.1.wav", "./in/may/b.1.wav"], ["b.1.srt"]),
        (["in/may/../a.wav", "{cwd}/other/a.wav"], ["in/a.srt", "other/a.srt"]),
        (["scp:wav.scp"], ["=2E.=2Fup.srt", "id.1.srt"]),
    ],
)
def test_the_output_tree_mirrors_the_inputs(cli, inputs, expected):
    write_wavs("in/a.wav", "in/may/a.wav", "in/may/a.flac", "in/may/b.1.wav", "other/a.wav")
    write_files(".", wav_scp="../up in/a.wav\nid.1 other/a.wav\n")
    arguments = [name.format(cwd=Path.cwd()) for name in inputs]
    assert cli("transcribe", "--format=srt", "--output-dir=out", "m", *arguments).out == ""
    assert list_outputs() == expected


@given(
    st.lists(
        st.lists(st.sampled_from(["..", ".", "a", "A", "a.wav"]), max_size=3).flatmap(
            lambda parents: st.sampled_from(["a.wav", "a.mp3", "a.wav.mp3", "a", "..wav"]).map(
                lambda name: os.path.join(*parents, name)
            )
        ),
        min_size=1,
    )
)
def test_outputs_are_distinct_and_inside_the_output_directory(paths):
    utterances = list(map(InputUtterance.from_file, paths))
    planned = dict(plan_output_files(utterances, Path("out"), ".srt", lambda _: None))
    assert {item.tree_path for item in planned} == {item.tree_path for item in utterances}
    outputs = [file.path for file in planned.values() if not isinstance(file, PyaccentError)]
    assert len(outputs) == len(set(outputs)) > 0
    assert all(Path(os.path.normpath(path)).is_relative_to("out") for path in outputs)


def test_a_rerun_redoes_only_missing_and_stale_outputs(cli, transcriber):
    write_wavs("in/a.wav", "in/b.wav", "in/c.wav")
    write_files("model", weights="1")

    def count_transcribed(*options):
        transcriber.batches.clear()
        cli("transcribe", "--output-dir=out", *options, "model", "in")
        return transcriber.signal_count

    assert count_transcribed() == 3
    assert count_transcribed("--nj=1") == 0
    Path("out/a.txt").unlink()
    write_wav("in/b.wav", SAMPLES[1:])
    assert count_transcribed() == 2
    write_files("model", weights="2")
    assert count_transcribed() == 3
    assert count_transcribed("--num-speakers=2") == 3
    assert Path("out/c.txt").read_text() == "[speaker1] GOOD EVENING\n[speaker2] GOOD EVENING\n"
    assert count_transcribed("--num-speakers=2", "--force") == 3


def test_a_moved_tree_is_still_finished(cli):
    write_wavs("in/a.wav")
    cli("transcribe", "--output-dir=out", "m", "in")
    shutil.move("in", "moved")
    assert "Skipping 1 finished" in cli("transcribe", "--output-dir=out", "m", "moved").err


def test_users_files_are_kept_unless_forced(cli):
    write_wavs("in/a.wav", "in/b.wav")
    Path("in/a.txt").write_text("reference")
    arguments = "transcribe", "--output-dir=in", "m", "in"
    assert "keeping 1 file" in cli(*arguments).err
    Path("in/b.txt").write_text("corrected")
    assert "keeping 2 files" in cli(*arguments, "--num-speakers=2").err
    assert [Path(f"in/{stem}.txt").read_text() for stem in "ab"] == ["reference", "corrected"]
    cli(*arguments, "--force")
    assert Path("in/a.txt").read_text() == "GOOD EVENING\n"


def test_no_output_replaces_an_input_or_the_output_of_another_recording(cli):
    write_wavs("may/a.wav", "june/a.wav")
    Path("may/a.txt").write_text("a.wav\n")
    result = cli("transcribe", "--force", "--output-dir=may", "m", "may/a.txt", status=1)
    assert "may/a.txt is an input too" in result.err
    assert Path("may/a.txt").read_text() == "a.wav\n"
    cli("transcribe", "--output-dir=out", "m", "may")
    result = cli("transcribe", "--output-dir=out", "m", "june", status=1)
    assert "out/a.txt is the output of another recording" in result.err


def test_an_interrupted_run_keeps_whole_files_and_resumes(cli, transcriber, monkeypatch):
    write_wavs("in/a.wav", "in/b.wav", "in/c.wav")
    arguments = "transcribe", "--nj=1", "--format=json", "--output-dir=out", "m", "in"

    def interrupt_second_recording(_):
        if transcriber.batches:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(transcriber, "_check_audio", interrupt_second_recording)
        cli(*arguments, status=130)
    assert sorted(os.listdir("out")) == [".a.json.done", "a.json"]
    cli(*arguments)
    assert transcriber.signal_count == 3
    assert json.loads(Path("out/c.json").read_text())[0]["recording"] == "in/c.wav"


def test_one_failure_in_a_batch_does_not_affect_the_others(cli, transcriber):
    transcriber.batch_size = 3
    paths = write_wavs(*(f"{index}.wav" for index in range(5)))
    write_wav("1.wav", SAMPLES[:100])
    result = cli("transcribe", "m", *paths, status=1)
    assert list_recording_names(result) == ["0.wav", "2.wav", "3.wav", "4.wav"]
    assert "error: 1.wav: under 1 s" in result.err
    assert list(map(len, transcriber.batches)) == [3, 1, 1, 1, 2]


def test_a_speaker_is_pooled_in_full_when_resuming(cli, transcriber):
    transcriber.pools_speakers = True
    write_wavs("a.wav", "b.wav", "c.wav")
    Path("t.csv").write_text("path,speaker\na.wav,x\nb.wav,y\nc.wav,x\n")
    arguments = "transcribe", "--nj=1", "--output-dir=out", "m", "t.csv"
    cli(*arguments)
    assert transcriber.batches == [["t.csv: x"] * 2, ["t.csv: y"]]
    Path("out/c.txt").unlink()
    assert "Wrote 1 file" in cli(*arguments).err
    assert transcriber.batches[2:] == [["t.csv: x"] * 2]


def test_a_launcher_writes_what_local_threads_print(cli):
    paths = [write_wav(f"in/{seed}.wav", synthesise_speech(seed)) for seed in range(3)]
    Path("in/empty.wav").touch()
    arguments = "classify", "--format=jsonl", STORED_CLASSIFIER, "in"
    expected = cli(*arguments, status=1).out
    result = cli(*arguments, f"--cmd={LAUNCHER}", "--nj=2", "--output-dir=out", status=1)
    assert "in/empty.wav is empty" in result.err
    assert "".join(Path(f"out/{path.stem}.jsonl").read_text() for path in paths) == expected
    assert len(list(Path("out").glob(".pyaccent-log/*/job.*.log"))) == 2


def test_classify_writes_a_table_for_each_recording(cli):
    write_wavs("a.wav")
    cli("classify", "--output-dir=out", STORED_CLASSIFIER, "a.wav")
    assert Path("out/a.tsv").read_text() == cli("classify", STORED_CLASSIFIER, "a.wav").out

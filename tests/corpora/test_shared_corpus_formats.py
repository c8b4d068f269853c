"""The lists, data directories and transcripts of the `formats` collection."""

import shutil
from pathlib import Path

import pytest

from pyaccent.data.recordings import list_recordings
from pyaccent.data.validation import read_data_dir


def test_common_voice_accent_lists(cli, formats):
    messages = cli("prepare-corpus", formats / "lists/common-voice-accents.tsv", "out").err
    data = read_data_dir(Path("out"))
    assert data.get_table("spk2lang").keys() == {"a", "e"}
    assert "Southern African (South Africa, Zimbabwe, Namibia)" in data.get_accents().values()
    assert "3 speakers name several accents" in messages
    assert data.get_table("spk2gender") == {"a": "m", "c": "f", "d": "f", "e": "m"}


def test_common_voice_quotation_marks_and_missing_accent(cli, formats):
    messages = cli("prepare-corpus", formats / "lists/common-voice.tsv", "out").err
    data = read_data_dir(Path("out"))
    assert [*data.get_table("text").values()] == [
        '"It is hard, he said.',
        "None",
        'So hard to picture."',
    ]
    assert [*data.get_accents().values()] == [
        "India and South Asia (India, Pakistan, Sri Lanka)",
        "Scottish English",
    ]
    assert "1 unlabelled" in messages
    assert "common-voice.tsv:3" in messages


def test_a_table_without_an_accent_column_gives_transcripts_only(cli, formats):
    cli("prepare-corpus", formats / "lists/no-accent-column.csv", "out")
    data = read_data_dir(Path("out"))
    assert ([*data.get_table("text").values()], data.get_accents()) == (["One.", "Two."], {})
    cli("validate-data-dir", "out")


@pytest.mark.parametrize(
    ("name", "word_count"), [("talk.srt", 11), ("talk.TextGrid", 11), ("htk.lab", 3)]
)
def test_a_transcript_beside_a_recording(cli, formats, name, word_count):
    directory = Path("corpus/Scots/ann")
    directory.mkdir(parents=True)
    shutil.copy(formats / "transcripts" / name, directory)
    shutil.copy(formats / "audio/clean.wav", directory / Path(name).with_suffix(".wav"))
    cli("prepare-corpus", "corpus", "out")
    (text,) = read_data_dir(Path("out")).get_table("text").values()
    assert len(text.split()) == word_count


def test_fixing_rewrites_windows_files(cli, formats):
    Path("audio").symlink_to(formats / "audio")
    Path("data").mkdir()
    for path in (formats / "data/windows").iterdir():
        Path("data", path.name).write_bytes(path.read_bytes())
    cli("fix-data-dir", "data")
    cli("validate-data-dir", "data")
    assert Path("data/utt2lang").read_bytes() == b"s1-a mandarin\ns2-b mandarin\n"


def test_unsorted_directory_and_segments(formats, monkeypatch):
    monkeypatch.chdir(formats)
    assert len(read_data_dir(Path("data/unsorted")).utt2spk) == 3
    (recording,) = list_recordings(read_data_dir(Path("data/segments")))
    *segments, error = (audio for _, _, audio in recording.read_utterances_or_errors())
    assert [audio.seconds for audio in segments] == pytest.approx([1.0, 1.5, 0.5], abs=0.01)
    assert all(audio.samples.any() for audio in segments)
    assert "r-4: the segment from 2 to 9 s runs past the end" in str(error)


def test_a_failing_pipe_reports_the_error_output_of_sox(cli, formats, monkeypatch, require):
    require("sox")
    monkeypatch.chdir(formats)
    assert "sox FAIL" in cli("validate-data-dir", "data/failing-pipe", status=1).err

"""Runs the commands on the collection of real edge-case files, as its README specifies."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from pyaccent.data.recordings import list_recordings
from pyaccent.data.validation import read_data_dir
from pyaccent.io.audio import read_audio
from pyaccent.io.text import read_text_table
from tests.support import assert_same_tables, load_table, load_with_kaldi_reader, write_files


def write_wav_scp(paths):
    return write_files(
        ".", wav_scp="".join(f"{index} {path}\n" for index, path in enumerate(paths))
    )


def test_the_same_audio_gives_the_same_features(cli, formats):
    write_wav_scp([formats / "audio/clean.wav", *(formats / "audio/same").iterdir()])
    cli("compute-plp-feats", "--dither=0", "scp:wav.scp", "ark:feats")
    clean, *others = load_table("ark:feats").values()
    assert (clean.shape, len(others)) == ((248, 13), 9)
    assert all((features == clean).all() for features in others)


def test_lossy_audio_gives_a_similar_speech_duration(cli, trained, formats):
    paths = formats / "audio/clean.wav", formats / "audio/lossy"
    clean, *others = json.loads(cli("classify", "--format=json", trained / "model", *paths).out)
    assert [result["seconds"] for result in others] == pytest.approx(
        [clean["seconds"]] * 6, rel=0.2
    )
    write_wav_scp([formats / "audio/lossy/mulaw-8k.wav"])
    assert "8000 Hz" in cli("compute-plp-feats", "scp:wav.scp", "ark:feats", status=1).err


def test_sphere(formats):
    paths = sorted((formats / "audio/sphere").glob("[12][ap]*"))
    audios = [read_audio(path) for path in paths]
    assert [(audio.rate, *audio.samples.shape) for audio in audios] == [
        (20_000, channels, 37_120) for channels in (1, 1, 2, 2)
    ]
    assert (audios[0].samples == audios[1].samples).all()
    assert np.corrcoef(audios[2].samples.ravel(), audios[3].samples.ravel())[0, 1] > 0.99


def test_shorten_coded_mu_law_sphere_gives_the_sph2pipe_line(cli, trained, formats):
    outcome = cli("classify", trained / "model", formats / "audio/sphere", status=1)
    assert len({row["recording"].partition("#")[0] for row in outcome.rows}) == 4
    assert re.search(r"KEY sph2pipe -f wav -p \S*1ulaw_shn.sph \|", outcome.err)


@pytest.mark.parametrize(
    ("name", "rate", "channel_count", "part_seconds"),
    [
        ("joined-mono-stereo.mp3", 16_000, 2, (3.3, 3.9)),
        ("joined-two-rates.mp3", 22_050, 1, (3.3, 3.9)),
    ],
)
def test_joined_files_have_both_sentences(
    cli, trained, formats, name, rate, channel_count, part_seconds
):
    path = formats / "audio/joined" / name
    audio = read_audio(path)
    assert (audio.rate, len(audio.samples)) == (rate, channel_count)
    assert audio.seconds == pytest.approx(sum(part_seconds), abs=0.1)
    for part in np.split(audio.samples, [round(part_seconds[0] * rate)], axis=1):
        assert part.std(axis=1).min() > 1000
    assert len(cli("classify", trained / "model", path).rows) == 1


def test_classify_labels_usable_files_and_reports_the_others(cli, trained, formats):
    outcome = cli("classify", trained / "model", formats / "audio/bad", status=1)
    accents = {Path(row["recording"]).name: row["accent"] for row in outcome.rows}
    assert accents.pop("cut-off.wav") != "no-speech"
    names = "header-only.wav", "ten-milliseconds.wav", "digital-silence.wav"
    assert accents == dict.fromkeys(names, "no-speech")
    assert np.isfinite([float(row["probability"]) for row in outcome.rows]).all()
    assert "empty.wav is empty" in outcome.err
    assert "web-page.wav is not audio" in outcome.err


def test_the_rules_for_a_corpus_directory(cli, formats):
    speakers = {"Português/ana": "one", "PORTUGUE\u0302S/rui": "two", "português/eva": "three"}
    for directory in speakers:
        write_files(f"corpus/{directory}", **{".DS_Store": "x", "._a.wav": "x", "notes.doc": "x"})
        shutil.copy(formats / "audio/clean.wav", f"corpus/{directory}/a.wav")
    for (directory, word), suffix in zip(speakers.items(), ("txt", "lab", "txt"), strict=True):
        Path(f"corpus/{directory}/a.{suffix}").write_text(word)
    cli("prepare-corpus", "corpus", "out")
    data = read_data_dir(Path("out"))
    assert sorted(data.tables["text"].values()) == sorted(speakers.values())
    assert len(set(data.tables["wav.scp"].values())) == 3
    assert len(set(data.get_accents().values())) == 1


def test_training_lists_and_drops_the_bad_audio(cli, formats):
    paths = sorted((formats / "audio/bad").iterdir())
    cli("make-accent-feats", "--max-dropped=90", write_wav_scp(paths), "feats")
    kept, dropped = (read_text_table(Path("feats", name)) for name in ("feats.scp", "dropped"))
    assert [paths[int(key)].name for key in kept] == ["cut-off.wav"]
    assert len(dropped) == 5


def test_tables(cli, formats, tmp_path, monkeypatch):
    monkeypatch.chdir(formats / "tables")
    plain = load_with_kaldi_reader("ark:plain.ark")
    out = f"ark:{tmp_path / 'out'}"
    cli("compute-plp-feats", "--dither=0", "scp:wav.scp", out)
    assert_same_tables(load_table(out), plain, atol=1e-3)
    cli("copy-feats", "scp:piped.scp", out)
    assert_same_tables(load_table(out), {"a": plain["a"]})
    cli("copy-feats", "scp:ranges.scp", out)
    assert_same_tables(load_table(out), {"a": plain["a"][10:20], "b": plain["a"][10:20, :5]})
    assert cli("feat-to-len", "ark:empty-matrix.ark").out == "0\n"
    assert "2 float32 vectors; 26 rows" in cli("inspect", "vectors.ark").out
    assert "2 float64 matrices of 14 columns; 4 rows" in cli("inspect", "double.ark").out
    assert "3 3 7 0" in cli("inspect", "integers.ark").out
    for name in ("cut-off.ark", "huge-claim.ark"):
        assert f"{name}: a: " in cli("copy-feats", f"ark:{name}", out, status=1).err


@pytest.mark.parametrize(
    "rspecifier",
    ["scp:plain.scp", "ark:plain.ark", "ark:text.ark", "ark:cm.ark", "ark:cm2.ark", "ark:cm3.ark"],
)
def test_tables_are_read_as_kaldi_reads_them(
    cli, kaldi, formats, tmp_path, monkeypatch, rspecifier
):
    monkeypatch.chdir(formats / "tables")
    expected, actual = (f"ark:{tmp_path / name}" for name in ("expected", "actual"))
    kaldi("copy-feats", rspecifier, expected)
    cli("copy-feats", rspecifier, actual)
    assert [matrix.shape for matrix in load_table(actual).values()] == [(248, 13), (28, 13)]
    assert_same_tables(load_table(actual), load_table(expected), atol=1e-4)


def test_data_directories(cli, formats):
    Path("audio").symlink_to(formats / "audio")
    for name in ("windows", "unsorted", "segments"):
        files = (formats / "data" / name).iterdir()
        write_files(name, **{file.name: file.read_bytes().decode() for file in files})
    cli("fix-data-dir", "windows")
    assert "2 utterances" in cli("validate-data-dir", "windows").err
    assert Path("windows/utt2lang").read_bytes() == b"s1-a mandarin\ns2-b mandarin\n"
    assert "Rename the utterances" in cli("fix-data-dir", "unsorted", status=1).err
    assert len(read_text_table(Path("unsorted/utt2spk"))) == 3
    assert "r-4: the segment from 2 to 9 s runs past" in cli("fix-data-dir", "segments").err
    (recording,) = list_recordings(read_data_dir(Path("segments")))
    parts = [(audio.seconds, audio.samples.any()) for _, audio in recording.read_utterances()]
    assert parts == [(1.0, True), (1.5, True), (0.5, True)]
    stderr = cli("validate-data-dir", formats / "data/failing-pipe", status=1).err
    assert re.search("a: the command 'sox audio/missing.flac .*sox FAIL", stderr)


def test_common_voice(cli, formats):
    stderr = cli("prepare-corpus", formats / "lists/common-voice.tsv", "out").err
    assert re.search("1 unlabelled.*common-voice.tsv:3", stderr)
    data = read_data_dir(Path("out"))
    assert [*data.tables["text"].values()] == [
        '"It is hard, he said.',
        "None",
        'So hard to picture."',
    ]
    assert data.get_accents()["c1-clean"] == "India and South Asia (India, Pakistan, Sri Lanka)"
    cli("validate-data-dir", "out")

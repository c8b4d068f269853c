"""Decoding of audio formats and pipes, and the search for recordings."""

import struct
import subprocess
from pathlib import Path

import av
import numpy as np
import pytest

from pyaccent.errors import PyaccentError
from pyaccent.io.audio import find_audio, read_audio, read_audio_entry
from tests.support import synthesise_speech, write_wav

SAMPLES = synthesise_speech()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.flac", []),
        ("a.sph", []),
        ("a.aiff", []),
        ("a.wav", ["-b", "24"]),
        ("a.wav", ["-e", "float"]),
        ("a.wav", ["-c", "2"]),
    ],
)
def test_lossless_formats_give_the_same_samples(name, options):
    subprocess.run(["sox", write_wav("in.wav", SAMPLES), *options, name], check=True)
    audio = read_audio(name)
    assert audio.rate == 8000
    assert (audio.samples == SAMPLES).all()


@pytest.mark.parametrize(("name", "subtype"), [("a.mp3", None), ("a.ogg", None), ("a.wav", "ULAW")])
def test_lossy_formats_keep_the_scale(name, subtype):
    audio = read_audio(write_wav(name, SAMPLES, subtype=subtype))
    assert audio.seconds == pytest.approx(2, abs=0.2)
    assert audio.samples.std() == pytest.approx(SAMPLES.std(), rel=0.15)


@pytest.mark.parametrize(
    ("name", "container", "codec"),
    [("a.m4a", "ipod", "aac"), ("a.webm", "webm", "libopus"), ("a.wav", "mp3", "mp3")],
)
def test_the_contents_decide_the_format(name, container, codec):
    frame = av.AudioFrame.from_ndarray(SAMPLES[None], layout="mono")
    frame.sample_rate = 8000
    with av.open(name, "w", container) as file:
        track = file.add_stream(codec, 48_000, layout="mono")
        file.mux(track.encode(frame) + track.encode(None))
    audio = read_audio(name, 8000)
    assert audio.seconds == pytest.approx(2, abs=0.1)
    assert audio.samples.std() == pytest.approx(SAMPLES.std(), rel=0.15)


def test_chunks_of_odd_length_around_the_samples():
    data = write_wav("a.wav", SAMPLES).read_bytes()
    odd_chunk = b"note\3\0\0\0abc\0"
    body = data[8:36] + odd_chunk + data[36:] + odd_chunk
    Path("a.wav").write_bytes(b"RIFF" + struct.pack("<I", len(body)) + body)
    np.testing.assert_array_equal(read_audio("a.wav").samples[0], SAMPLES)


def test_shorten_coded_mu_law_is_refused_with_its_remedy():
    Path("a.sph").write_bytes(b"NIST_1A\n   1024\nsample_coding -s27 ulaw,embedded-shorten-v2.00\n")
    with pytest.raises(PyaccentError, match=r"KEY sph2pipe -f wav -p a.sph \|"):
        read_audio("a.sph")


def test_a_sox_pipe_and_its_failure():
    write_wav("a.flac", SAMPLES)
    assert (read_audio_entry("sox a.flac -t wav - |").samples == SAMPLES).all()
    with pytest.raises(PyaccentError, match=r"sox gone.flac -t wav -.*can't open"):
        read_audio_entry("sox gone.flac -t wav - |")


def test_a_path_is_never_run():
    with pytest.raises(PyaccentError, match="does not exist"):
        read_audio("touch ran |")
    assert not Path("ran").exists()


@pytest.mark.parametrize(("data", "message"), [(b"", "is empty"), (b"<html>" * 99, "is not audio")])
def test_files_that_are_not_audio(data, message):
    Path("a.wav").write_bytes(data)
    with pytest.raises(PyaccentError, match=f"a.wav {message}"):
        read_audio("a.wav")


def test_find_audio_skips_hidden_and_non_audio_files():
    for name in ("b/x.WAV", "a/x.wav", "a/._x.wav", ".trash/y.wav"):
        write_wav(name)
    Path("a/x.txt").write_text("words")
    Path("a/loop").symlink_to("..")
    assert find_audio(Path()) == [Path("a/x.wav"), Path("b/x.WAV")]


def test_real_files_in_unusual_formats(formats):
    clean = read_audio(formats / "audio/clean.wav").samples[0]
    for path in (formats / "audio/same").iterdir():
        np.testing.assert_array_equal(read_audio(path).samples[0], clean, path.name)
    for path in (formats / "audio/lossy").iterdir():
        assert read_audio(path).seconds == pytest.approx(2.5, abs=0.1), path
    assert read_audio(formats / "audio/sphere/1pcle_shn.sph").samples.shape == (1, 37120)
    assert read_audio(formats / "audio/bad/cut-off.wav").seconds == pytest.approx(1.25, abs=0.01)
    with pytest.raises(PyaccentError, match="sph2pipe -f wav"):
        read_audio(formats / "audio/sphere/1ulaw_shn.sph")

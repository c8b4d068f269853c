"""Audio that is streamed to disk gives the samples that it gives in memory."""

import gc
import os
import resource
import signal
import struct
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pyaccent.data.recordings import Recording, UtteranceSegment
from pyaccent.errors import PyaccentError
from pyaccent.io import audio_signal, scratch
from pyaccent.io.audio import open_audio, open_audio_entry, read_audio, read_audio_entry
from pyaccent.io.audio_signal import Audio, DiskAudio
from tests.support import synthesise_speech, write_wav

RATE = 16_000
STEREO_SAMPLES = np.column_stack([synthesise_speech(seed, rate=RATE) for seed in (0, 1)])


@pytest.fixture(autouse=True)
def scratch_directory(tmp_path, monkeypatch):
    """Make every test recording long enough for a temporary file, in the returned directory."""
    directory = tmp_path / "scratch"
    directory.mkdir()
    monkeypatch.setenv("TMPDIR", str(directory))
    monkeypatch.setattr(scratch, "MAX_MEMORY_BYTES", 10_000)
    return directory


def assert_equal_signals(actual, expected: Audio):
    assert (actual.rate, actual.seconds) == (expected.rate, expected.seconds)
    np.testing.assert_array_equal(actual.read_samples(0, actual.sample_count), expected.samples)


def list_open_files(directory):
    links = (Path(f"/proc/self/fd/{name}") for name in os.listdir("/proc/self/fd"))
    return [link for link in links if link.resolve().parent == directory]


@pytest.mark.parametrize("max_rate", [RATE, 11_025])
@pytest.mark.parametrize(
    ("name", "options"),
    [("a.wav", {}), ("a.wav", {"endian": "BIG"}), ("a.flac", {}), ("a.mp3", {}), ("a.ogg", {})],
)
def test_a_streamed_file_or_pipe_equals_the_file_in_memory(name, options, max_rate):
    write_wav(name, STEREO_SAMPLES, RATE, **options)
    expected = read_audio(name).resample(max_rate)
    for streamed in (open_audio(name, max_rate), open_audio_entry(f"cat {name} |", max_rate)):
        assert isinstance(streamed, DiskAudio)
        assert_equal_signals(streamed, expected)


def test_streams_of_different_formats_are_concatenated_on_disk():
    mono = write_wav("mono.wav", STEREO_SAMPLES[:, 0], 8000).read_bytes()
    stereo = write_wav("stereo.wav", STEREO_SAMPLES, RATE).read_bytes()
    Path("joined.wav").write_bytes(mono + mono + stereo + mono)
    streamed = open_audio("joined.wav")
    assert isinstance(streamed, DiskAudio)
    assert_equal_signals(streamed, read_audio_entry("cat joined.wav |"))
    assert streamed.seconds == 14
    np.testing.assert_array_equal(streamed.excerpt(8, 10).samples, STEREO_SAMPLES.T)


@given(
    times=st.lists(st.floats(-1, 3), min_size=4, max_size=4),
    channel=st.integers(0, 1),
    rate=st.sampled_from([8000, RATE, 22_050]),
    block_seconds=st.floats(0.01, 3),
)
def test_every_operation_gives_the_same_samples_on_disk(times, channel, rate, block_seconds):
    path = write_wav("a.wav", STEREO_SAMPLES, RATE)
    streamed = open_audio(path).crop(*times[:2]).select_channel(channel)
    expected = read_audio(path).crop(*times[:2]).select_channel(channel)
    assert_equal_signals(streamed.excerpt(*times[2:]), expected.excerpt(*times[2:]))
    assert_equal_signals(streamed.resample(rate), expected.resample(rate))
    blocks = [block.samples[0] for block in streamed.iter_blocks(block_seconds)]
    np.testing.assert_array_equal(np.concatenate([[], *blocks]), expected.samples[0])


def test_a_wav_that_outgrew_its_header_is_read_to_the_end(monkeypatch):
    monkeypatch.setattr("pyaccent.io.audio._MAX_RELIABLE_WAV_BYTES", 100_000)
    data = bytearray(write_wav("a.wav", STEREO_SAMPLES, RATE).read_bytes())
    data[4:8] = struct.pack("<I", 4036)
    data[40:44] = struct.pack("<I", 4000)
    Path("a.wav").write_bytes(data)
    assert_equal_signals(open_audio("a.wav"), Audio(STEREO_SAMPLES.T, RATE))


def test_a_short_recording_stays_in_memory():
    assert isinstance(open_audio(write_wav("a.wav", STEREO_SAMPLES[:1000], RATE)), Audio)


def test_segments_of_a_streamed_recording_are_cropped_and_checked():
    write_wav("a.wav", STEREO_SAMPLES, RATE)
    segments = {"a": UtteranceSegment(0.5, -1, 1), "b": UtteranceSegment(1, 9)}
    recording = Recording("a.wav", "", {key: (key, segment) for key, segment in segments.items()})
    cropped, error = (result for _, _, result in recording.open_utterances_or_errors())
    assert isinstance(cropped, DiskAudio)
    assert_equal_signals(cropped, Audio(STEREO_SAMPLES.T[1:, RATE // 2 :], RATE))
    assert "runs past the end" in str(error)


@pytest.mark.skipif(not os.path.isdir("/proc/self/fd"), reason="needs /proc")
def test_temporary_files_have_no_name_and_are_closed_with_the_last_view(scratch_directory):
    gc.disable()
    try:
        channel = open_audio(write_wav("a.wav", STEREO_SAMPLES, RATE)).select_channel(1)
        assert not list(scratch_directory.iterdir())
        assert len(list_open_files(scratch_directory)) == 1
        del channel
        assert not list_open_files(scratch_directory)
    finally:
        gc.enable()


@pytest.mark.parametrize("location", ["a.wav", "cat a.wav |"])
def test_a_failed_write_names_the_directory_and_the_remedy(scratch_directory, location):
    """A limit on file size makes writes fail, as a full disk does."""
    write_wav("a.wav", STEREO_SAMPLES, RATE)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))
    try:
        with pytest.raises(PyaccentError, match=f"a.wav.* in {scratch_directory}: .* Set TMPDIR"):
            open_audio_entry(location)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@pytest.mark.parametrize(("file_system", "expected_name"), [("ext4", "tmp"), ("tmpfs", "var")])
def test_the_default_directory_is_on_disk(tmp_path, monkeypatch, file_system, expected_name):
    for name in ("tmp", "var"):
        Path(name).mkdir()
    mounts = [
        SimpleNamespace(mountpoint="/", fstype="ext4"),
        SimpleNamespace(mountpoint=str(tmp_path / "tmp"), fstype=file_system),
    ]
    monkeypatch.delenv("TMPDIR")
    monkeypatch.setattr(psutil, "disk_partitions", lambda _: mounts)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    monkeypatch.setattr(scratch, "_FALLBACK_DIRECTORY", str(tmp_path / "var"))
    assert scratch.get_scratch_directory() == str(tmp_path / expected_name)


@pytest.mark.parametrize("name", ["a.wav", "a.mp3"])
def test_streamed_audio_is_limited_by_duration_and_not_by_samples(monkeypatch, name):
    write_wav(name, STEREO_SAMPLES, RATE)
    monkeypatch.setattr(audio_signal, "MAX_SAMPLES", 50_000)
    monkeypatch.setattr("pyaccent.io.audio._BLOCK_SIZE", 10_000)
    with pytest.raises(PyaccentError, match="over 2\\^31 samples"):
        read_audio(name)
    assert open_audio(name).seconds == 2
    monkeypatch.setattr(audio_signal, "MAX_STREAMED_HOURS", 0.0005)
    with pytest.raises(PyaccentError, match=f"{name} has or claims over 0.0005 hours"):
        open_audio(name)

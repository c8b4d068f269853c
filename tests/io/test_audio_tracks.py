"""Tracks and timestamps of media containers. All the speech is synthetic."""

from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest

from pyaccent.errors import PyaccentError
from pyaccent.io.audio import read_audio
from tests.io.test_audio_containers import RATE, SAMPLES, encode_media, find_offset_seconds
from tests.support import synthesise_speech

OTHER_SAMPLES = synthesise_speech(2, "east", 2.0)


def write_matroska(path, tracks, default_index=None):
    """Write PCM tracks. `tracks` maps each language to a list of (start in seconds, samples)."""
    with av.open(path, "w", "matroska") as container:
        streams = [container.add_stream("pcm_s16le", RATE, layout="mono") for _ in tracks]
        for index, (stream, language) in enumerate(zip(streams, tracks, strict=True)):
            stream.metadata["language"] = language
            stream.disposition = av.stream.Disposition.default.value * (index == default_index)
        for stream, clips in zip(streams, tracks.values(), strict=True):
            for start_seconds, samples in clips:
                packet = av.Packet(samples.tobytes())
                packet.stream = stream
                packet.time_base = Fraction(1, RATE)
                packet.pts = packet.dts = round(start_seconds * RATE)
                container.mux(packet)


def test_the_default_track_is_read_and_the_other_is_named(caplog):
    write_matroska("a.mkv", {"ger": [(0, OTHER_SAMPLES)], "eng": [(0, SAMPLES)]}, default_index=1)
    np.testing.assert_array_equal(read_audio("a.mkv").samples[0], SAMPLES)
    assert "using audio track 1 (eng), and not 0 (ger)" in caplog.text


def test_a_late_start_and_a_gap_become_silence():
    tracks = {"ger": [(0, SAMPLES)], "eng": [(5, SAMPLES), (20, OTHER_SAMPLES)]}
    write_matroska("a.mkv", tracks, default_index=1)
    expected = np.concatenate([np.zeros(5 * RATE), SAMPLES, np.zeros(13 * RATE), OTHER_SAMPLES])
    np.testing.assert_array_equal(read_audio("a.mkv").samples[0], expected)


def test_a_timestamp_past_the_length_limit_is_rejected():
    write_matroska("a.mkv", {"eng": [(0, SAMPLES), (1e6, SAMPLES)]})
    with pytest.raises(PyaccentError, match="a.mkv has"):
        read_audio("a.mkv")


def test_a_lost_ogg_page_does_not_shift_later_speech():
    samples = np.concatenate([OTHER_SAMPLES, OTHER_SAMPLES, SAMPLES])
    data = bytearray(encode_media("a.ogg", "ogg", "libopus", samples=samples))
    data[len(data) // 3] ^= 0xFF  # the page then fails its checksum
    Path("a.ogg").write_bytes(data)
    audio = read_audio("a.ogg", RATE)
    assert find_offset_seconds(SAMPLES, audio.samples[0]) == pytest.approx(4, abs=0.03)


@pytest.mark.parametrize(
    ("name", "expected_starts"), [("late.mp4", [5]), ("gap.mkv", [0, 10]), ("two-tracks.mkv", [0])]
)
def test_speech_in_real_videos_starts_on_the_videos_clock(formats, name, expected_starts):
    audio = read_audio(formats / "video" / name)
    loud_times = np.flatnonzero(np.abs(audio.samples[0]) > 500) / audio.rate
    starts = loud_times[np.diff(loud_times, prepend=-np.inf) > 2]
    assert starts == pytest.approx(expected_starts, abs=0.3)

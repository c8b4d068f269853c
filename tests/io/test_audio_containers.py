"""Byte order, video containers, changing stream formats, and finding recordings in a directory.

All the speech is synthetic.
"""

import os
import struct
import subprocess
from fractions import Fraction
from pathlib import Path

import av
import numpy as np
import pytest
import soxr

from pyaccent.errors import PyaccentError
from pyaccent.io.audio import find_audio, read_audio, read_audio_entry
from tests.support import assert_same_tables, load_table, synthesise_speech, write_files, write_wav

RATE = 8000
SAMPLES = synthesise_speech(1, "north", 2.0)
PCM_GUID = struct.pack(">4I", 0x00000001, 0x00100000, 0xAA000080, 0x719B3800)

# File name, muxer, audio codec and video codec.
VIDEO_FILES = [
    ("a.mpg", "mpeg", "mp2", "mpeg1video"),
    ("a.vob", "vob", "ac3", "mpeg2video"),
    ("a.flv", "flv", "aac", "flv"),
    ("a.avi", "avi", "mp3", "mpeg4"),
    ("a.ts", "mpegts", "mp2", "mpeg2video"),
    ("a.MTS", "mpegts", "ac3", "mpeg2video"),
    ("a.m4v", "ipod", "aac", "mpeg4"),
    ("a.wmv", "asf", "wmav2", "wmv2"),
    ("a.ogv", "ogg", "libopus", "libvpx"),
    ("a.mxf", "mxf", "pcm_s16le", "mpeg2video"),
]


def make_rifx(samples, *, data_size=None, is_extensible=False):
    """Return a mono 16-bit big-endian WAV file."""
    data = samples.astype(">i2").tobytes()
    fmt = struct.pack(">HHIIHH", 0xFFFE if is_extensible else 1, 1, RATE, 2 * RATE, 2, 16)
    if is_extensible:
        fmt += struct.pack(">HHI", 22, 16, 4) + PCM_GUID
    body = b"WAVEJUNK\0\0\0\4\0\0\0\0fmt " + struct.pack(">I", len(fmt)) + fmt
    body += b"data" + struct.pack(">I", len(data) if data_size is None else data_size) + data
    return b"RIFX" + struct.pack(">I", len(body)) + body


def encode_media(path, muxer, codec, rate=48_000, layout="mono", video_codec=None, samples=SAMPLES):
    """Write `samples` to each channel of `layout` at `rate`, and return the file's bytes."""
    signal = soxr.resample(samples / 32768, RATE, rate).astype(np.float32)
    planes = np.tile(signal, (av.AudioLayout(layout).nb_channels, 1))
    frame = av.AudioFrame.from_ndarray(planes, "fltp", layout)
    frame.sample_rate, frame.pts, frame.time_base = rate, 0, Fraction(1, rate)
    with av.open(str(path), "w", muxer) as container:
        if video_codec:
            video_stream = container.add_stream(video_codec, 25, width=32, height=32)
        audio_stream = container.add_stream(codec, rate, layout=layout)
        audio_stream.codec_context.bit_rate = 64_000
        if video_codec:
            picture = av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8), "rgb24")
            for picture.pts in range(25 * len(samples) // RATE):
                container.mux(video_stream.encode(picture))
            container.mux(video_stream.encode(None))
        container.mux(audio_stream.encode(frame) + audio_stream.encode(None))
    return Path(path).read_bytes()


def find_offset_seconds(expected, channel):
    """Return the time in seconds at which `channel`, at RATE, contains `expected`."""
    expected = expected.astype(float)
    size = len(expected) + len(channel)
    spectrum = np.fft.rfft(channel.astype(float), size) * np.fft.rfft(expected, size).conj()
    gains = np.fft.irfft(spectrum, size) / (expected @ expected)
    assert gains.max() == pytest.approx(1, abs=0.15)
    return ((gains.argmax() + len(expected)) % size - len(expected)) / RATE


@pytest.mark.parametrize(
    "header", [{}, {"data_size": 0}, {"data_size": 0xFFFFFFFF}, {"is_extensible": True}], ids=str
)
def test_big_endian_wav_gives_kaldis_features(cli, kaldi, header):
    Path("a.wav").write_bytes(make_rifx(SAMPLES, **header))
    np.testing.assert_array_equal(read_audio("a.wav").samples[0], SAMPLES)
    write_files(".", wav_scp="file a.wav\npipe cat a.wav |\n")
    arguments = ["--dither=0", "--sample-frequency=8000", "scp:wav.scp"]
    kaldi("compute-plp-feats", *arguments, "ark:expected.ark")
    cli("compute-plp-feats", *arguments, "ark:actual.ark")
    assert_same_tables(load_table("ark:actual.ark"), load_table("ark:expected.ark"), atol=1e-3)


@pytest.mark.parametrize("options", ["-b 16", "-b 24", "-b 32", "-e float", "-c 2", "-c 3"])
def test_big_endian_wav_from_sox(options):
    subprocess.run(
        ["sox", write_wav("in.wav", SAMPLES), "-B", *options.split(), "a.wav"], check=True
    )
    assert Path("a.wav").read_bytes().startswith(b"RIFX")
    assert (read_audio("a.wav").samples == SAMPLES).all()


def test_big_endian_wav_in_an_archive():
    Path("wav.ark").write_bytes(b"a " + make_rifx(SAMPLES) + b"b " + make_rifx(SAMPLES[:100]))
    np.testing.assert_array_equal(read_audio_entry("wav.ark:2").samples[0], SAMPLES)


def test_truncated_big_endian_wav():
    data = make_rifx(SAMPLES)
    Path("a.wav").write_bytes(data[:-6000])
    np.testing.assert_array_equal(read_audio("a.wav").samples[0], SAMPLES[:-3000])
    Path("a.wav").write_bytes(data[: -SAMPLES.nbytes])
    assert read_audio("a.wav").seconds == 0
    Path("a.wav").write_bytes(data[:30])
    with pytest.raises(PyaccentError, match="a.wav is not audio, or is damaged"):
        read_audio("a.wav")


@pytest.mark.parametrize(
    ("muxer", "codec"),
    [
        ("mp3", "mp3"),
        ("adts", "aac"),
        ("mpegts", "mp2"),
        ("ogg", "libopus"),
        ("flac", "flac"),
        ("wav", "pcm_s16le"),
    ],
)
@pytest.mark.parametrize(
    ("first_format", "second_format"),
    [
        ((16_000, "mono"), (16_000, "mono")),
        ((16_000, "mono"), (16_000, "stereo")),
        ((24_000, "stereo"), (16_000, "mono")),
        ((16_000, "mono"), (48_000, "mono")),
    ],
    ids=["unchanged", "channels", "both", "rate"],
)
def test_concatenated_streams_keep_both_parts(muxer, codec, first_format, second_format):
    second_samples = synthesise_speech(2, "east", 2.0)
    first_part = encode_media("first", muxer, codec, *first_format)
    second_part = encode_media("second", muxer, codec, *second_format, samples=second_samples)
    Path("joined").write_bytes(first_part + second_part)
    for audio in (read_audio("joined").resample(RATE), read_audio("joined", RATE)):
        assert audio.seconds == pytest.approx(4.15, abs=0.2)
        assert len(audio.samples) == (2 if "stereo" in first_format + second_format else 1)
        for channel in audio.samples:
            assert find_offset_seconds(SAMPLES, channel) == pytest.approx(0, abs=0.1)
            assert find_offset_seconds(second_samples, channel) == pytest.approx(2.1, abs=0.2)


def test_chained_vorbis_streams_of_different_rates():
    second_samples = synthesise_speech(2, "east", 2.0)
    first_part = write_wav("first.ogg", SAMPLES).read_bytes()
    resampled = soxr.resample(second_samples, RATE, 22_050)
    second_part = write_wav("second.ogg", resampled, 22_050).read_bytes()
    Path("joined.ogg").write_bytes(first_part + second_part)
    audio = read_audio_entry("cat joined.ogg |")
    assert audio.rate == 22_050
    (channel,) = audio.resample(RATE).samples
    assert find_offset_seconds(SAMPLES, channel) == pytest.approx(0, abs=0.05)
    assert find_offset_seconds(second_samples, channel) == pytest.approx(2, abs=0.05)


def renumber_ogg_page(page, sequence_number):
    """Return `page` with `sequence_number` and a new checksum (RFC 3533)."""
    fields = page[:18] + struct.pack("<I", sequence_number)
    checksum = 0
    for byte in fields + bytes(4) + page[26:]:
        checksum ^= byte << 24
        for _ in range(8):
            checksum = (checksum << 1) ^ (0x104C11DB7 if checksum >> 31 else 0)
    return fields + struct.pack("<I", checksum) + page[26:]


@pytest.mark.parametrize("page_index", [2, 3], ids=["before the audio", "inside the audio"])
def test_repeated_vorbis_headers_are_skipped(page_index):
    original = write_wav("original.ogg", np.tile(SAMPLES, 3)).read_bytes()
    pages = [b"OggS" + page for page in original.split(b"OggS")[1:]]
    assert len(pages) > page_index
    identification_page = pages[0][:5] + b"\0" + pages[0][6:]  # no beginning-of-stream flag
    pages[page_index:page_index] = [identification_page, pages[1]]
    Path("repeated.ogg").write_bytes(b"".join(map(renumber_ogg_page, pages, range(len(pages)))))
    expected = read_audio("original.ogg").samples
    for audio in read_audio("repeated.ogg"), read_audio_entry("cat repeated.ogg |"):
        np.testing.assert_allclose(audio.samples, expected, atol=1)


@pytest.mark.parametrize(("name", "muxer", "codec", "video_codec"), VIDEO_FILES)
def test_video_is_read_and_found(name, muxer, codec, video_codec):
    encode_media(name, muxer, codec, video_codec=video_codec)
    audio = read_audio(name, RATE)
    assert audio.seconds == pytest.approx(2, abs=0.1)
    assert find_offset_seconds(SAMPLES, audio.samples[0]) == pytest.approx(0, abs=0.1)
    assert find_audio(Path()) == [Path(name)]


def test_classify_answers_for_or_reports_every_possible_recording(cli, trained):
    Path("calls").mkdir()
    encode_media("calls/video.avi", "avi", "pcm_s16le", video_codec="mpeg4")
    encode_media("calls/voice.dat", "mp3", "mp3")
    write_wav("calls/no suffix", SAMPLES, format="WAV")
    write_wav("calls/2024.01.05", SAMPLES, format="NIST")
    Path("calls/damaged.ts").write_bytes(bytes(2000))
    Path("calls/headerless.pcm").write_bytes(SAMPLES.tobytes())
    Path("calls/unmounted").symlink_to("missing")
    write_files("calls", README="Calls.", **{"app.ts": "let x = 1;\n", "voice.txt": "words"})
    Path("calls/weights.bin").write_bytes(np.random.default_rng(0).bytes(200_000))
    os.mkfifo("calls/fifo")
    outcome = cli("classify", trained / "model", "calls", status=1)
    assert {row["recording"]: row["accent"] for row in outcome.rows} == {
        f"calls/{name}": "north" for name in ("video.avi", "voice.dat", "no suffix", "2024.01.05")
    }
    errors = [line for line in outcome.err.splitlines() if line.startswith("error")]
    assert len(errors) == 3
    assert "damaged.ts is not audio" in errors[0]
    assert "headerless.pcm has no header" in errors[1]
    assert "unmounted does not exist" in errors[2]


def test_an_unreadable_subdirectory_is_returned(monkeypatch):
    """The error is simulated, since permissions do not apply to root."""
    write_wav("calls/open/a.wav")
    write_wav("calls/private/b.wav")
    scandir = os.scandir

    def scan_unless_private(path):
        if Path(path).name == "private":
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scan_unless_private)
        paths = find_audio(Path("calls"))
    assert paths == [Path("calls/open/a.wav"), Path("calls/private")]


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile other.mp3\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nother.mp3\n#EXT-X-ENDLIST\n",
    ],
    ids=["concat", "hls"],
)
@pytest.mark.parametrize("name", ["list.m3u8", "list.ts", "list.flv"])
def test_playlists_are_not_followed(playlist, name):
    encode_media("other.mp3", "mp3", "mp3")
    Path(name).write_text(playlist)
    with pytest.raises(PyaccentError, match=f"{name} is not audio"):
        read_audio(name)


def zero_packets(path, packet_slice):
    """Overwrite the packets of `path` in `packet_slice` with zeros."""
    data = bytearray(Path(path).read_bytes())
    with av.open(path) as container:
        for packet in [packet for packet in container.demux() if packet.size][packet_slice]:
            data[packet.pos : packet.pos + packet.size] = bytes(packet.size)
    Path(path).write_bytes(data)


def test_damaged_packets_are_reported_and_do_not_shift_later_speech(caplog):
    encode_media("a.mov", "mov", "aac")
    zero_packets("a.mov", slice(10, 35))
    audio = read_audio("a.mov", RATE)
    assert find_offset_seconds(SAMPLES[-RATE:], audio.samples[0]) == pytest.approx(1, abs=0.03)
    assert "a.mov: 25 damaged packets (about 0.5 s)" in caplog.text


def test_a_stream_with_no_decodable_packet_is_an_error():
    encode_media("a.mov", "mov", "aac")
    zero_packets("a.mov", slice(None))
    with pytest.raises(PyaccentError, match="a.mov is not audio, or is damaged"):
        read_audio("a.mov")

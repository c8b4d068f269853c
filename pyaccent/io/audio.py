"""Reads audio of any common format, scaled to the range of 16-bit samples as in Kaldi.

libsndfile reads WAV and FLAC, ten times as fast as FFmpeg opens them. FFmpeg reads the rest,
except Ogg Vorbis with repeated headers.
The `read_` functions return audio in memory. The `open_` functions stream long audio to disk.
"""

from __future__ import annotations

import itertools
import os
import shlex
import struct
import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from io import BufferedReader, BytesIO
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, BinaryIO, cast

import numpy as np
from numpy.typing import ArrayLike

from pyaccent.arrays import Array
from pyaccent.errors import PyaccentError
from pyaccent.io.audio_signal import Audio, AudioSignal, AudioWriter, DurationLimit
from pyaccent.io.audio_track import decode_track, select_audio_track
from pyaccent.io.chained_audio import find_stream_offsets, has_repeated_vorbis_headers
from pyaccent.io.records import read_exactly
from pyaccent.io.scratch import open_seekable_copy
from pyaccent.io.streams import is_plain_path, open_file, open_input, split_offset

if TYPE_CHECKING:
    from av import AudioFrame
    from av.container import InputContainer

FULL_SCALE = 32768
MAX_PIPED_BYTES = 1 << 32  # the most that a WAV file can hold
MAX_CHANNELS = 64
MIN_RATE = 1000  # Hz
MAX_RATE = 768_000  # Hz

# Audio without a header: nothing in the file gives its sample rate or encoding.
_HEADERLESS_SUFFIXES = frozenset(
    ".al .alaw .g722 .g729 .pcm .raw .sln .sln16 .ul .ulaw .vox".split()
)
AUDIO_SUFFIXES = _HEADERLESS_SUFFIXES | frozenset(
    """.3g2 .3ga .3gp .3gpp .aac .ac3 .aif .aifc .aiff .amr .ape .asf .au .avi .awb .bwf .caf .ds2
    .dss .dts .dv .eac3 .f4a .f4v .flac .flv .gsm .m2t .m2ts .m4a .m4b .m4p .m4r .m4v .mka .mkv
    .mov .mp2 .mp3 .mp4 .mpa .mpc .mpeg .mpg .mpga .mts .mxf .nist .oga .ogg .ogv .opus .qt .ra
    .rf64 .rm .rmvb .shn .snd .sph .spx .ts .tta .vob .voc .w64 .wav .wave .weba .webm .wma .wmv
    .wtv .wv .wv1 .wv2""".split()
)
_TYPESCRIPT_SUFFIXES = frozenset({".mts", ".ts"})  # also those of MPEG transport streams
# Files that come with corpora by the thousand, and are not worth probing for audio.
_NON_AUDIO_SUFFIXES = frozenset(
    """.ark .csv .ctm .jpeg .jpg .json .lab .md .npy .pdf .phn .png .rttm .scp .srt .stm .textgrid
    .tsv .txt .vtt .wrd .xml""".split()
)
# FFmpeg's demuxers for AUDIO_SUFFIXES.
# Those that open other files or URLs (concat, dash, hls, imf, sdp)
# must stay out.
_CONTAINERS = ",".join(
    """aac ac3 aiff amr ape asf au avi caf dss dts dv eac3 flac flv gsm live_flv loas matroska mov
    mp3 mpc mpc8 mpeg mpegts mxf nistsphere ogg rm shn tta voc w64 wav wtv wv""".split()
)
_PROBE_BYTES = 1024
# The size in a longer WAV file's header may be a placeholder, such as sox's 0x7FFFF000, or have
# wrapped around. Tags after the RIFF chunk are smaller than _MAX_TAG_BYTES.
_MAX_RELIABLE_WAV_BYTES = 0x7FFF0000
_MAX_TAG_BYTES = 1 << 16
_PROBE_PACKET_COUNT = 16
_WAVE_FORMAT_EXTENSIBLE = b"\xff\xfe"  # as a RIFX file stores it
_BLOCK_SIZE = 1 << 16  # samples decoded, or bytes copied, at a time; it fits in the L2 cache
_MAX_AMPLITUDE = 2.0**20  # times full scale; the energy of a frame then still fits in float32

# A file, or (samples, sample rate in Hz).
AudioSource = str | os.PathLike[str] | tuple[ArrayLike, float]


@dataclass(frozen=True)
class _DecodingOptions:
    name: str  # of the source: its path, if it is a file
    max_rate: int = MAX_RATE  # Hz; audio above it is downsampled
    is_streamed: bool = False  # whether long audio goes to disk

    def create_writer(self, channel_count: int, rate: int) -> AudioWriter:
        _require_format(channel_count, rate, self.name)
        output_rate = min(rate, self.max_rate)
        return AudioWriter(channel_count, rate, output_rate, self.name, self.is_streamed)


def _require_format(channel_count: int, rate: float, name: object) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise PyaccentError(f"{name} has a sample rate of {rate} Hz. Check how it was made.")
    if not 1 <= channel_count <= MAX_CHANNELS:
        raise PyaccentError(
            f"{name} has {channel_count} channels. Export 1 to {MAX_CHANNELS} of them."
        )


def from_samples(samples: Array, rate: float, name: object = "the audio") -> Audio:
    """Validate and scale `samples`, (channels, samples), at `rate` Hz.

    They are floats in [-1, 1], or integers at their type's full scale. `name` is for error
    messages.
    """
    _require_format(len(samples), rate, name)
    DurationLimit(round(rate), len(samples)).require_duration(samples.shape[1] / rate, name)
    if samples.dtype.kind == "f":
        if (
            not -_MAX_AMPLITUDE
            <= samples.min(initial=0)
            <= samples.max(initial=0)
            <= _MAX_AMPLITUDE
        ):
            raise PyaccentError(
                f"{name} holds a NaN, or a sample far past full scale. Export it again."
            )
        scaled = np.multiply(samples, FULL_SCALE, dtype=np.float32)
    else:
        source_full_scale = 2.0 ** (8 * samples.dtype.itemsize - 1)
        scaled = samples.astype(np.float32)
        if samples.dtype.kind == "u":
            scaled -= source_full_scale
        if source_full_scale != FULL_SCALE:
            scaled *= FULL_SCALE / source_full_scale
    return Audio(scaled, round(rate))


def find_audio(directory: Path) -> list[Path]:
    """Return the sorted paths of the recordings below `directory`, following symbolic links.

    Hidden files are skipped. Unreadable subdirectories and broken links may hide recordings, so
    they are returned too, and `read_audio` reports them.
    """
    paths: list[Path] = []
    errors: list[OSError] = []
    visited = set()
    for root, subdirectories, names in os.walk(directory, onerror=errors.append, followlinks=True):
        visited.add(os.path.realpath(root))
        subdirectories[:] = sorted(
            name
            for name in subdirectories
            if not name.startswith((".", "__MACOSX"))
            and os.path.realpath(os.path.join(root, name)) not in visited
        )
        paths += [Path(root, name) for name in names if not name.startswith(".")]
    unreadable = [Path(error.filename) for error in errors if isinstance(error, PermissionError)]
    return sorted([*filter(is_possible_recording, paths), *unreadable])


def is_possible_recording(path: Path) -> bool:
    """Decide by the suffix of `path`, or by its contents if the suffix is unknown or ambiguous."""
    suffix = path.suffix.lower()
    if suffix in AUDIO_SUFFIXES and suffix not in _TYPESCRIPT_SUFFIXES:
        return True
    if suffix in _NON_AUDIO_SUFFIXES:
        return False
    if not os.access(path, os.R_OK):
        return True
    if not path.is_file():  # reading a FIFO or a device would block
        return False
    with open(path, "rb") as stream:
        head = stream.read(_PROBE_BYTES)
    if suffix in _TYPESCRIPT_SUFFIXES:
        return b"\0" in head
    return head.startswith((b"NIST_1A", b"RIFX")) or _has_audio_stream(path)


def _has_audio_stream(path: Path) -> bool:
    """Return whether FFmpeg finds an audio stream in `path` and decodes its first packets.

    Opening alone is not enough: FFmpeg mistakes some binary data for MP3.
    """
    import av

    try:
        with _open_container(f"file:{path}") as container:
            if not container.streams.audio:
                return False
            packets = itertools.islice(container.demux(audio=0), _PROBE_PACKET_COUNT)
            return sum(len(packet.decode()) for packet in packets) > 0
    except (av.FFmpegError, ValueError):
        return False


def _open_container(source: str | BinaryIO, ignore_length: bool = False) -> InputContainer:
    import av

    options = {"format_whitelist": _CONTAINERS}
    if ignore_length:
        options["ignore_length"] = "1"
    return av.open(source, "r", container_options=options)


def read_audio(path: str | os.PathLike[str], max_rate: int = MAX_RATE) -> Audio:
    """Decode the audio file `path`.

    Audio above `max_rate` Hz is downsampled as it is read, so a long file needs less memory.
    """
    audio = _decode_file(_DecodingOptions(os.fspath(path), max_rate))
    return audio.excerpt(0, audio.seconds)


def open_audio(source: object, max_rate: int = MAX_RATE) -> AudioSignal:
    """Like `as_audio`, but a long file is decoded into temporary files, not into memory."""
    if isinstance(source, str | os.PathLike):
        return _decode_file(_DecodingOptions(os.fspath(source), max_rate, is_streamed=True))
    return as_audio(source)


def as_audio(source: object, max_rate: int = MAX_RATE) -> Audio:
    """Return the audio of `source`: a path, which `read_audio` reads, or (samples, rate in Hz).

    The samples have one axis or two, of which the longer is time. Their scale is inferred from
    their type and their peak.
    """
    if isinstance(source, str | os.PathLike):
        return read_audio(source, max_rate)
    if not (isinstance(source, tuple) and len(source) == 2 and np.isscalar(source[1])):
        raise PyaccentError("give a path, or (samples, sample_rate).")
    samples = np.atleast_2d(source[0])
    if samples.ndim > 2 or samples.dtype.kind not in "fiu":
        raise PyaccentError("samples must be numbers, with one axis or two. Check the array.")
    if samples.dtype.itemsize > 2 and np.abs(samples).max(initial=0) <= FULL_SCALE:
        # Kaldi's tools keep 16-bit values in floats, and Python's lists keep them in 64 bits.
        is_16_bit = samples.dtype.kind != "f" or np.abs(samples).max(initial=0) > 16
        samples = samples / FULL_SCALE if is_16_bit else samples
    is_channels_last = len(samples) > samples.shape[1] > 0
    return from_samples(samples.T if is_channels_last else samples, float(source[1]))  # type: ignore[arg-type]


def read_duration(path: Path) -> float:
    """Return the duration of `path` in seconds: from a WAV or FLAC header, or else by decoding."""
    import av

    with open_file(path) as stream:
        has_valid_header = len(find_stream_offsets(stream)) == 1
        has_valid_header = has_valid_header and not _has_overflowed_size(stream)
    if has_valid_header:
        with suppress(av.FFmpegError), _open_container(f"file:{path}") as container:
            if container.duration and container.format.name in ("wav", "flac"):
                return container.duration / av.time_base
    return open_audio(path, MIN_RATE).seconds


def read_audio_entry(location: str, max_rate: int = MAX_RATE) -> Audio:
    """Decode the `location` of a wav.scp line: a path, `command |` or `archive:offset`."""
    audio = _decode_entry(location, max_rate, is_streamed=False)
    return audio.excerpt(0, audio.seconds)


def open_audio_entry(location: str, max_rate: int = MAX_RATE) -> AudioSignal:
    """Like `read_audio_entry`, but a long file or pipe is decoded into temporary files."""
    return _decode_entry(location, max_rate, is_streamed=True)


def _decode_entry(location: str, max_rate: int, is_streamed: bool) -> AudioSignal:
    if is_plain_path(location):
        return _decode_file(_DecodingOptions(location, max_rate, is_streamed))
    name = f"the output of '{location}'"
    with ExitStack() as stack:
        with open_input(location) as stream:  # a failed command is reported before its output
            if split_offset(location)[1] is not None:
                return read_wave_record(stream)
            copy = stack.enter_context(open_seekable_copy(_read_blocks(stream, name), name))
        return _decode_audio(copy, _DecodingOptions(name, max_rate, is_streamed))


def _decode_file(options: _DecodingOptions) -> AudioSignal:
    with open_file(options.name) as stream:
        if stream.seekable():
            return _decode_audio(stream, options)
        with open_seekable_copy(_read_blocks(stream, options.name), options.name) as copy:
            return _decode_audio(copy, options)


def _read_blocks(stream: BinaryIO, name: str, max_bytes: int = sys.maxsize) -> Iterator[bytes]:
    """Yield the next `max_bytes` of `stream`, or all that remain, up to MAX_PIPED_BYTES."""
    byte_count = 0
    while block := stream.read(min(_BLOCK_SIZE, max_bytes - byte_count)):
        byte_count += len(block)
        if byte_count > MAX_PIPED_BYTES:
            raise PyaccentError(f"{name} is over 4 GiB. Cut the recording into parts.")
        yield block


def read_wave_record(stream: BufferedReader) -> Audio:
    """Decode the RIFF or RIFX file that comes next in the Kaldi archive on `stream`."""
    header = read_exactly(stream, 8)
    if not header.startswith((b"RIFF", b"RIFX")):
        raise PyaccentError("this is not WAV audio. If the table lists files, read it as scp:.")
    (body_size,) = struct.unpack(">I" if header.startswith(b"RIFX") else "<I", header[4:])
    body = read_exactly(stream, body_size)
    audio = _decode_audio(BytesIO(header + body), _DecodingOptions("the record"))
    return audio.excerpt(0, audio.seconds)


def _decode_audio(stream: BinaryIO, options: _DecodingOptions) -> AudioSignal:
    """Decode the seekable `stream`, which may hold several audio files in sequence."""
    name = options.name
    head = stream.read(_PROBE_BYTES)
    if not head:
        raise PyaccentError(f"{name} is empty (0 bytes). Replace the file, or leave it out.")
    if head.startswith(b"NIST_1A") and b"law,embedded-shorten" in head:
        raise PyaccentError(
            f"{name} is shorten-coded mu-law SPHERE, which only sph2pipe reads. "
            f"Give it in wav.scp as: KEY sph2pipe -f wav -p {shlex.quote(name)} |"
        )
    offsets = find_stream_offsets(stream)
    if len(offsets) == 1:
        return _decode_stream(stream, options)

    def decode_part(size: int) -> AudioSignal:
        with open_seekable_copy(_read_blocks(stream, name, size), name) as copy:
            return _decode_stream(copy, options)

    sizes = [end - start for start, end in itertools.pairwise(offsets)]
    stream.seek(0)
    return _concatenate_parts(map(decode_part, [*sizes, sys.maxsize]), options)


def _decode_stream(stream: BinaryIO, options: _DecodingOptions) -> AudioSignal:
    stream.seek(0)
    magic = stream.read(4)
    if magic == b"RIFX":
        return _decode_rifx(stream, options)
    if _has_overflowed_size(stream):
        return _decode_with_ffmpeg(stream, options, ignore_length=True)
    prefers_libsndfile = magic in (b"RIFF", b"fLaC") or (
        magic == b"OggS" and has_repeated_vorbis_headers(stream)
    )
    decoded = _decode_with_libsndfile(stream, options) if prefers_libsndfile else None
    return decoded or _decode_with_ffmpeg(stream, options)


def _has_overflowed_size(stream: BinaryIO) -> bool:
    """Return whether `stream` is a WAV file that is too long for the size in its header."""
    stream.seek(0)
    header = stream.read(8)
    claimed_size = int.from_bytes(header[4:], "little")
    max_size = max(_MAX_RELIABLE_WAV_BYTES, claimed_size + _MAX_TAG_BYTES)
    return header.startswith(b"RIFF") and stream.seek(0, os.SEEK_END) > max_size


def _decode_rifx(stream: BinaryIO, options: _DecodingOptions) -> AudioSignal:
    """Decode a big-endian WAV file. FFmpeg must not get one: it leaves the samples unswapped."""
    name = options.name
    file_size = stream.seek(0, os.SEEK_END)
    if file_size > MAX_PIPED_BYTES:
        raise PyaccentError(f"{name} is over 4 GiB, the limit of WAV. Cut it into parts.")
    stream.seek(0)
    with open_seekable_copy(_read_blocks(stream, name), name) as copy:
        _rewrite_rifx_header(copy, file_size)
        audio = _decode_with_libsndfile(copy, options, allow_empty=True)
    if audio is None:
        raise _make_decoding_error(name)
    return audio


def _rewrite_rifx_header(stream: BinaryIO, file_size: int) -> None:
    """Replace the two fields that Kaldi reads and libsndfile does not.

    They are WAVE_FORMAT_EXTENSIBLE, and a data size of 0, which means that the data run to the end.
    """
    offset = 12  # past "RIFX", its size and "WAVE"
    while offset + 8 <= file_size:
        stream.seek(offset)
        chunk_id, chunk_size = struct.unpack(">4sI", stream.read(8))
        offset += 8
        if chunk_id == b"fmt " and (fields := stream.read(28))[:2] == _WAVE_FORMAT_EXTENSIBLE:
            # The format tag is the one non-zero byte of the GUID's first field, whose byte order
            # differs between writers.
            stream.seek(offset)
            stream.write(struct.pack(">H", max(fields[24:], default=0)))
        if chunk_id == b"data":
            stream.seek(offset - 4)
            stream.write(struct.pack(">I", chunk_size or file_size - offset))
            return
        offset += chunk_size + chunk_size % 2


def _make_decoding_error(name: str) -> PyaccentError:
    if Path(name).suffix.lower() in _HEADERLESS_SUFFIXES:
        return PyaccentError(
            f"{name} has no header, so its sample rate and encoding are unknown. Convert it to "
            f"WAV, as in: sox -t raw -r 8000 -e signed -b 16 -c 1 {shlex.quote(name)} out.wav"
        )
    return PyaccentError(f"{name} is not audio, or is damaged. Replace the file, or leave it out.")


def _decode_with_libsndfile(
    stream: BinaryIO, options: _DecodingOptions, allow_empty: bool = False
) -> AudioSignal | None:
    """Return None if libsndfile is unsuitable, as for MP3 in a WAV or a header with no length."""
    import soundfile

    stream.seek(0)
    try:
        # Given a descriptor, it reads without calling back into Python.
        source = _rewind_descriptor(stream) if isinstance(stream, BufferedReader) else stream
        with soundfile.SoundFile(source, closefd=False) as sound:
            rate = sound.samplerate
            limit = DurationLimit(rate, sound.channels, options.is_streamed)
            if sound.frames > limit.seconds * rate or "MPEG" in sound.subtype:
                return None
            if not sound.frames and not allow_empty:
                return None
            dtype = "int16" if sound.subtype == "PCM_16" else "float32"
            writer = options.create_writer(sound.channels, rate)
            while len(block := sound.read(_BLOCK_SIZE // sound.channels, dtype, always_2d=True)):
                writer.write_block(from_samples(block.T, rate, options.name).samples)
            return writer.finish()
    except soundfile.LibsndfileError:
        return None


def _rewind_descriptor(stream: BinaryIO) -> int:
    os.lseek(stream.fileno(), 0, os.SEEK_SET)
    return stream.fileno()


def _decode_with_ffmpeg(
    stream: BinaryIO, options: _DecodingOptions, ignore_length: bool = False
) -> AudioSignal:
    """Decode the default audio track. Unless `stream` is a copy, FFmpeg opens the file itself.

    With `ignore_length`, a WAV file is read to its end, whatever size its header gives.
    """
    import av

    name = options.name
    source = f"file:{name}" if isinstance(stream, BufferedReader) else stream
    if ignore_length:  # if it could seek, FFmpeg would parse the excess samples as chunks
        source = cast(BinaryIO, SimpleNamespace(read=stream.read))
    stream.seek(0)
    try:
        with _open_container(source, ignore_length) as container:
            track = select_audio_track(container, name)
            rate = track.codec_context.sample_rate
            channel_count = track.codec_context.layout.nb_channels
            limit = DurationLimit(rate, channel_count, options.is_streamed)
            limit.require_duration((container.duration or 0) / av.time_base, name)
            track_frames = decode_track(container, track, name, limit.seconds)
            groups = itertools.groupby(track_frames, _get_frame_format)
            parts = (_convert_frames(frames, options) for _, frames in groups)
            first_part = next(parts, None)
            if first_part is None:
                return options.create_writer(channel_count, rate).finish()
            return _concatenate_parts(itertools.chain([first_part], parts), options)
    except (av.FFmpegError, ValueError):
        raise _make_decoding_error(name) from None


def _get_frame_format(frame: AudioFrame) -> tuple[int, str, str]:
    return frame.sample_rate, frame.layout.name, frame.format.name


def _convert_frames(frames: Iterator[AudioFrame], options: _DecodingOptions) -> AudioSignal:
    """Return the samples of `frames`: one or more, all with the same `_get_frame_format`."""
    import av

    first_frame = next(frames)
    rate = first_frame.sample_rate
    layout = first_frame.layout
    writer = options.create_writer(layout.nb_channels, rate)
    converter = av.AudioResampler("fltp", layout, rate)
    for joined_frame in _join_frames(itertools.chain([first_frame], frames)):
        for block in converter.resample(joined_frame):
            writer.write_block(from_samples(block.to_ndarray(), rate, options.name).samples)
    return writer.finish()


def _join_frames(frames: Iterator[AudioFrame]) -> Iterator[AudioFrame | None]:
    """Yield `frames` joined into blocks, which convert much faster, and last None, to flush."""
    import av

    fifo = av.AudioFifo()
    for frame in frames:
        frame.pts = None
        fifo.write(frame)
        if fifo.samples >= _BLOCK_SIZE // 2:
            yield fifo.read()
    if fifo.samples:
        yield fifo.read()
    yield None


def _concatenate_parts(parts: Iterator[AudioSignal], options: _DecodingOptions) -> AudioSignal:
    """Concatenate one or more `parts` at the highest of their sample rates and channel counts."""
    first_part = next(parts)
    rate = first_part.rate
    channel_count = first_part.channel_count
    writer = None
    for part in parts:
        if writer is None or part.rate > rate or part.channel_count > channel_count:
            previous_parts = writer.finish() if writer else first_part
            rate = max(rate, part.rate)
            channel_count = max(channel_count, part.channel_count)
            writer = options.create_writer(channel_count, rate)
            writer.write_signal(previous_parts)
        writer.write_signal(part)
    return writer.finish() if writer else first_part

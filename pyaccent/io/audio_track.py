"""Selects the audio track of a media container, and decodes it on the container's clock."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from typing import TYPE_CHECKING

from pyaccent.errors import PyaccentError
from pyaccent.log import logger

if TYPE_CHECKING:
    from av import AudioFrame, AudioStream
    from av.container import InputContainer

_MAX_UNREPORTED_LOSS_SECONDS = 0.1  # a tag between two MP3 streams costs a packet or two
_MAX_TIMESTAMP_ERROR_SECONDS = 0.1  # containers round timestamps, and codecs delay samples
# In MPEG streams and Ogg, timestamps may jump at a splice. FFmpeg's -dts_delta_threshold.
_MAX_GAP_IN_SPLICEABLE_FORMAT_SECONDS = 10.0
# FFmpeg computes the timestamps of these, and gets them wrong after a change of sample rate.
_FORMATS_WITHOUT_TIMESTAMPS = frozenset({"aac", "ac3", "dts", "eac3", "loas", "mp3"})


def select_audio_track(container: InputContainer, name: str) -> AudioStream:
    """Return the first audio track that is marked as the default, or else the first of all."""
    import av

    tracks = [track for track in container.streams.audio if track.codec_context]
    if not tracks:
        raise PyaccentError(f"{name} has no audio that can be decoded. Export it as WAV.")
    default_tracks = [
        track for track in tracks if track.disposition & av.stream.Disposition.default
    ]
    selected = (default_tracks or tracks)[0]
    if other_tracks := [track for track in tracks if track is not selected]:
        logger.warning(
            "%s: using audio track %s, and not %s. To use another, extract it: "
            "ffmpeg -i %s -map 0:%d track.wav",
            name,
            _describe_track(selected),
            " or ".join(map(_describe_track, other_tracks)),
            shlex.quote(name),
            other_tracks[0].index,
        )
    return selected


def _describe_track(track: AudioStream) -> str:
    return f"{track.index} ({track.language})" if track.language else str(track.index)


def decode_track(
    container: InputContainer, track: AudioStream, name: str, max_seconds: float
) -> Iterator[AudioFrame]:
    """Yield the frames of `track`, with silence wherever its timestamps leave a gap.

    A sample's index then gives its time from the start of the container, as a player shows it.
    A gap that ends after `max_seconds` is an error.
    """
    import av

    if container.format.name in _FORMATS_WITHOUT_TIMESTAMPS:
        yield from _decode_packets(container, track, name)
        return
    is_spliceable = container.format.flags & av.format.Flags.ts_discont.value
    origin_seconds = (container.start_time or 0) / av.time_base  # the timestamp of time 0
    position_seconds = 0.0
    for frame in _decode_packets(container, track, name):
        gap_seconds = 0.0 if frame.time is None else frame.time - origin_seconds - position_seconds
        is_splice = is_spliceable and gap_seconds > _MAX_GAP_IN_SPLICEABLE_FORMAT_SECONDS
        if is_splice or gap_seconds < -_MAX_TIMESTAMP_ERROR_SECONDS:
            origin_seconds += gap_seconds
        elif gap_seconds > _MAX_TIMESTAMP_ERROR_SECONDS:
            position_seconds += gap_seconds
            if position_seconds > max_seconds:
                raise PyaccentError(
                    f"{name} has a timestamp at {position_seconds:.0f} s, past the limit of "
                    f"{max_seconds:.0f} s. Export it as WAV."
                )
            yield from _make_silence(frame, round(gap_seconds * frame.sample_rate))
        position_seconds += frame.samples / frame.sample_rate
        yield frame


def _decode_packets(
    container: InputContainer, track: AudioStream, name: str
) -> Iterator[AudioFrame]:
    """Yield the frames of `track`. Raise ValueError if it has only undecodable packets.

    Undecodable packets between frames become silence, so that later times stay right. Those before
    the first frame or after the last are tags or partial packets, and are dropped.
    """
    import av

    previous_frame = None
    frame_seconds = 0.0
    pending_count = 0  # undecodable packets since `previous_frame`
    lost_count = 0  # undecodable packets in all
    for packet in container.demux(track):
        try:
            frames = packet.decode()
        except av.InvalidDataError:
            pending_count += 1
            lost_count += 1
            continue
        for frame in frames:
            if pending_count and previous_frame is not None:
                yield from _make_silence(previous_frame, pending_count * previous_frame.samples)
            previous_frame = frame
            pending_count = 0
            frame_seconds = max(frame_seconds, frame.samples / frame.sample_rate)
            yield frame
    if previous_frame is None and lost_count:
        raise ValueError("no packet can be decoded")
    lost_seconds = lost_count * frame_seconds
    if lost_seconds > _MAX_UNREPORTED_LOSS_SECONDS:
        logger.warning(
            "%s: %d damaged packets (about %.1f s) could not be decoded.",
            name,
            lost_count,
            lost_seconds,
        )


def _make_silence(template: AudioFrame, sample_count: int) -> Iterator[AudioFrame]:
    """Yield `sample_count` zero samples in frames of up to 1 s, at `template`'s rate and layout."""
    import av

    rate = template.sample_rate
    for start in range(0, sample_count, rate):
        frame = av.AudioFrame("fltp", template.layout, min(rate, sample_count - start))
        frame.sample_rate = rate
        for plane in frame.planes:
            plane.update(bytes(plane.buffer_size))
        yield frame

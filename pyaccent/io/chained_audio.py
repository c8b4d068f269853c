"""Files that hold several complete audio streams in sequence, each with its own header.

Such are chained Ogg files, and WAV or FLAC files joined by `cat`. libsndfile stops after the first
stream, and FFmpeg fails if the next has other parameters, so they are split before decoding.
"""

from __future__ import annotations

import os
import re
import struct
from collections.abc import Iterator
from typing import BinaryIO

_BLOCK_BYTES = 1 << 20
_MAX_SIGNATURE_BYTES = 289  # of an Ogg page's header and segment table, and a Vorbis packet type

# The marker, and the header of a STREAMINFO block, which has 34 bytes.
_FLAC_SIGNATURE = re.compile(rb"fLaC[\x00\x80]\x00\x00\x22")
# A page of version 0, with the beginning-of-stream flag and a granule position of 0.
_OGG_SIGNATURE = re.compile(rb"OggS\x00\x02\x00{8}")
_OGG_SEGMENT_COUNT_OFFSET = 26
# A page without flags, whose first packet is a Vorbis identification header, which has 30 bytes.
_REPEATED_VORBIS_HEADER = re.compile(rb"(?s)OggS\x00\x00.{21}\x1e.{0,254}\x01vorbis")


def find_stream_offsets(stream: BinaryIO) -> list[int]:
    """Return the byte offset of each audio stream in the seekable `stream`. The first is 0."""
    stream.seek(0)
    magic = stream.read(4)
    if magic in (b"RIFF", b"RIFX"):
        offsets = list(_find_wav_offsets(stream))
    elif magic == b"fLaC":
        offsets = _find_signature_offsets(stream, _FLAC_SIGNATURE)
    elif magic == b"OggS":
        offsets = _find_ogg_offsets(stream)
    else:
        offsets = []
    return sorted({0, *offsets})


def has_repeated_vorbis_headers(stream: BinaryIO) -> bool:
    """Return whether the Ogg file `stream` repeats its Vorbis headers inside one logical stream.

    libvorbis skips such packets. FFmpeg rejects the file if they precede the first audio packet.
    """
    return bool(_find_signature_offsets(stream, _REPEATED_VORBIS_HEADER))


def _find_wav_offsets(stream: BinaryIO) -> Iterator[int]:
    offset = stream.seek(0)
    while match := re.match(rb"(?s)(\0?)RIF([FX])(.{4})WAVE", stream.read(13)):
        padding, byte_order, size_field = match.groups()
        offset += len(padding)  # a chunk of odd size may be padded
        yield offset
        (size,) = struct.unpack(">I" if byte_order == b"X" else "<I", size_field)
        offset = stream.seek(offset + 8 + size)


def _find_ogg_offsets(stream: BinaryIO) -> list[int]:
    """Adjacent beginning-of-stream pages are multiplexed tracks, and count as one stream."""
    offsets = []
    previous_page_end = None
    for offset in _find_signature_offsets(stream, _OGG_SIGNATURE):
        if offset != previous_page_end:
            offsets.append(offset)
        stream.seek(offset + _OGG_SEGMENT_COUNT_OFFSET)
        segment_sizes = stream.read(int.from_bytes(stream.read(1)))
        previous_page_end = stream.seek(sum(segment_sizes), os.SEEK_CUR)
    return offsets


def _find_signature_offsets(stream: BinaryIO, signature: re.Pattern[bytes]) -> list[int]:
    offsets: set[int] = set()
    block_offset = stream.seek(0)
    while block := stream.read(_BLOCK_BYTES + _MAX_SIGNATURE_BYTES):
        offsets.update(block_offset + match.start() for match in signature.finditer(block))
        block_offset = stream.seek(block_offset + _BLOCK_BYTES)
    return sorted(offsets)

"""Decoded audio of any length: `Audio` is in memory, and `DiskAudio` in temporary files.

Code for whole recordings takes an `AudioSignal`, which is either, and reads it in blocks.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.errors import PyaccentError
from pyaccent.io import scratch

MAX_SAMPLES = 1 << 31  # in memory, over all channels: 37 hours of mono at 16 kHz
MAX_STREAMED_HOURS = 48  # so that a false header or timestamp cannot fill the disk

_SAMPLE_BYTES = 4
_COPY_BLOCK_SECONDS = 10.0


class AudioSignal(Protocol):
    """A waveform at the scale of 16-bit samples. It is immutable and thread-safe."""

    rate: int  # Hz

    @property
    def channel_count(self) -> int: ...

    @property
    def sample_count(self) -> int:
        """The number of samples in each channel."""

    def select_channel(self, index: int) -> Self:
        """Return the channel `index`, counted from 0, as a mono signal. Nothing is copied."""

    def crop(self, start_seconds: float, end_seconds: float) -> Self:
        """Return the part of an interval that lies within the signal. Nothing is copied."""

    def resample(self, rate: int) -> AudioSignal:
        """Return this signal at `rate` Hz. Unless that is its rate, all of it is converted."""

    def read_samples(self, start: int, end: int) -> Floats:
        """Return the samples [`start`, `end`) that exist, as (channels, samples), in float32."""

    @property
    def seconds(self) -> float:
        return float(self.sample_count / self.rate)

    def excerpt(self, start_seconds: float, end_seconds: float) -> Audio:
        """Like `crop`, but the result is in memory."""
        start, end = _get_sample_range(self, start_seconds, end_seconds)
        return Audio(self.read_samples(start, end), self.rate)

    def iter_blocks(self, seconds: float) -> Iterator[Audio]:
        """Yield the signal in consecutive blocks of `seconds`. The last may be shorter."""
        block_size = max(1, round(seconds * self.rate))
        for start in range(0, self.sample_count, block_size):
            yield Audio(self.read_samples(start, start + block_size), self.rate)


def _get_sample_range(
    signal: AudioSignal, start_seconds: float, end_seconds: float
) -> tuple[int, int]:
    """Return the sample indices nearest to two times, clamped to `signal` and in order."""
    start = int(min(max(start_seconds * signal.rate + 0.5, 0), signal.sample_count))
    end = int(min(max(end_seconds * signal.rate + 0.5, start), signal.sample_count))
    return start, end


def _require_channel(signal: AudioSignal, index: int) -> None:
    if not 0 <= index < signal.channel_count:
        raise PyaccentError(
            f"there is no channel {index}: the audio has {signal.channel_count}. Count from 0."
        )


@dataclass(frozen=True)
class Audio(AudioSignal):
    """An `AudioSignal` in memory."""

    samples: Floats  # (channels, samples), float32
    rate: int

    @property
    def channel_count(self) -> int:
        return len(self.samples)

    @property
    def sample_count(self) -> int:
        return int(self.samples.shape[1])

    def select_channel(self, index: int) -> Audio:
        _require_channel(self, index)
        return Audio(self.samples[index : index + 1], self.rate)

    def crop(self, start_seconds: float, end_seconds: float) -> Audio:
        return self.excerpt(start_seconds, end_seconds)

    def resample(self, rate: int) -> Audio:
        if rate == self.rate or not self.samples.size:
            return Audio(self.samples, rate)
        limit = DurationLimit(rate, self.channel_count)
        limit.require_duration(self.seconds, f"the audio, at {rate} Hz,")
        import soxr

        return Audio(np.stack([soxr.resample(row, self.rate, rate) for row in self.samples]), rate)

    def read_samples(self, start: int, end: int) -> Floats:
        return self.samples[:, max(start, 0) : max(end, 0)]


@dataclass(frozen=True)
class DiskAudio(AudioSignal):
    """An `AudioSignal` with a temporary file of float32 samples for each channel."""

    files: tuple[scratch.ScratchFile, ...]
    sample_range: range  # within the files
    rate: int

    @property
    def channel_count(self) -> int:
        return len(self.files)

    @property
    def sample_count(self) -> int:
        return len(self.sample_range)

    def select_channel(self, index: int) -> DiskAudio:
        _require_channel(self, index)
        return replace(self, files=(self.files[index],))

    def crop(self, start_seconds: float, end_seconds: float) -> DiskAudio:
        start, end = _get_sample_range(self, start_seconds, end_seconds)
        return replace(self, sample_range=self.sample_range[start:end])

    def resample(self, rate: int) -> AudioSignal:
        if rate == self.rate:
            return self
        writer = AudioWriter(self.channel_count, self.rate, rate, "the audio", is_streamed=True)
        writer.write_signal(self)
        return writer.finish()

    def read_samples(self, start: int, end: int) -> Floats:
        sample_range = self.sample_range[max(start, 0) : max(end, 0)]
        samples = np.empty((self.channel_count, len(sample_range)), np.float32)
        if sample_range:
            for file, row in zip(self.files, samples, strict=True):
                file.read_into(row.data, _SAMPLE_BYTES * sample_range.start)
        return samples


@dataclass(frozen=True)
class DurationLimit:
    """The longest audio that is accepted: in memory, or if `is_streamed`, on disk."""

    rate: int
    channel_count: int
    is_streamed: bool = False

    @property
    def seconds(self) -> float:
        if self.is_streamed:
            return 3600 * MAX_STREAMED_HOURS
        return MAX_SAMPLES / max(1, self.rate * self.channel_count)

    def require_duration(self, seconds: float, name: object) -> None:
        """Raise PyaccentError, about the audio `name`, if `seconds` exceeds the limit."""
        if seconds > self.seconds:
            limit = f"{MAX_STREAMED_HOURS} hours" if self.is_streamed else "2^31 samples"
            raise PyaccentError(f"{name} has or claims over {limit}. Cut it into parts.")


class AudioWriter:
    """Builds a signal at `output_rate` Hz from consecutive blocks at `input_rate` Hz.

    If `is_streamed`, the signal moves to disk once it exceeds `scratch.MAX_MEMORY_BYTES`. `name`
    is for error messages.
    """

    def __init__(
        self, channel_count: int, input_rate: int, output_rate: int, name: str, is_streamed: bool
    ) -> None:
        self.channel_count = channel_count
        self.input_rate = input_rate
        self._output_rate = output_rate
        self._name = name
        self._limit = DurationLimit(input_rate, channel_count, is_streamed)
        self._input_count = 0  # samples in each channel
        self._output_count = 0
        self._blocks: list[Floats] = []  # the output that is not in `_files`
        self._files: tuple[scratch.ScratchFile, ...] = ()
        self._resamplers = []  # one for each channel, since interleaving is slow
        if input_rate != output_rate:
            import soxr

            for _ in range(channel_count):
                self._resamplers.append(soxr.ResampleStream(input_rate, output_rate, 1))

    def write_block(self, samples: Floats, is_last: bool = False) -> None:
        """Append float32 `samples`, (channels, samples)."""
        self._input_count += samples.shape[1]
        self._limit.require_duration(self._input_count / self.input_rate, self._name)
        if self._resamplers:
            pairs = zip(self._resamplers, np.ascontiguousarray(samples), strict=True)
            samples = np.stack([resampler.resample_chunk(row, is_last) for resampler, row in pairs])
        self._output_count += samples.shape[1]
        self._blocks.append(samples)
        output_bytes = _SAMPLE_BYTES * self.channel_count * self._output_count
        if self._limit.is_streamed and output_bytes > scratch.MAX_MEMORY_BYTES:
            self._move_blocks_to_disk()

    def write_signal(self, signal: AudioSignal) -> None:
        """Append `signal`, which may have another rate, or fewer channels.

        A mono signal is copied to every channel. Any other is silent in the channels that it lacks.
        """
        padding = (0, self.channel_count - signal.channel_count), (0, 0)
        for block in signal.resample(self.input_rate).iter_blocks(_COPY_BLOCK_SECONDS):
            if signal.channel_count == 1:
                self.write_block(block.samples.repeat(self.channel_count, axis=0))
            else:
                self.write_block(np.pad(block.samples, padding))

    def finish(self) -> AudioSignal:
        """Return the signal. The writer cannot be used afterwards."""
        self.write_block(np.zeros((self.channel_count, 0), np.float32), is_last=True)
        if self._files:
            return DiskAudio(self._files, range(self._output_count), self._output_rate)
        end = self._output_count
        samples = np.empty((self.channel_count, end), np.float32)
        while self._blocks:  # each is freed once it is copied
            block = self._blocks.pop()
            start = end - block.shape[1]
            samples[:, start:end] = block
            end = start
        return Audio(samples, self._output_rate)

    def _move_blocks_to_disk(self) -> None:
        if not self._files:
            self._files = tuple(scratch.ScratchFile(self._name) for _ in range(self.channel_count))
        for block in self._blocks:
            for file, row in zip(self._files, block, strict=True):
                file.append(np.ascontiguousarray(row).data)
        self._blocks.clear()

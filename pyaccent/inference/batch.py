"""Applies a model to many utterances: in parallel or in batches, and past unreadable files."""

from __future__ import annotations

import functools
import itertools
import os
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace
from typing import Generic, NamedTuple, TypeVar

from pyaccent.data.recordings import Recording
from pyaccent.errors import PyaccentError
from pyaccent.inference.inputs import InputUtterance, expand_inputs
from pyaccent.io.audio import MAX_RATE, AudioSource, open_audio
from pyaccent.io.audio_signal import AudioSignal
from pyaccent.log import Progress, track_fraction_done
from pyaccent.runtime.threads import count_usable_cores, map_threads

T = TypeVar("T")

Shard = list[InputUtterance]  # processed in order, by one thread or job
BatchInputs = str | os.PathLike[str] | Iterable[AudioSource]

_MAX_BATCH_SECONDS = 300  # a batch ends once it has this much audio
_MAX_POOLED_RECORDINGS = 200  # in a shard, so that a corpus of few speakers still runs in parallel


class OpenUtterance(NamedTuple):
    utterance: InputUtterance
    audio: AudioSignal


@dataclass(frozen=True)
class AudioProcessor(Generic[T]):
    """A function from (a batch of utterances, a thread count) to a result for each utterance.

    By default a batch is one utterance, and recordings are processed in parallel.
    """

    process_batch: Callable[[Sequence[OpenUtterance], int], list[T]]
    max_rate: int  # audio is downsampled to at most this, in Hz
    batch_size: int = 1  # if over 1, batches of up to this size run one at a time, on all threads
    pools_speakers: bool = False  # a batch is the utterances of one named speaker

    @classmethod
    def from_function(
        cls, function: Callable[[InputUtterance, AudioSignal, int], T], max_rate: int
    ) -> AudioProcessor[T]:
        """Return a processor that calls `function(utterance, audio, thread count)` for each."""
        return cls(lambda batch, threads: [function(*item, threads) for item in batch], max_rate)


@dataclass(frozen=True)
class BatchResult(Generic[T]):
    """The outcome for one recording of a batch: a result for each channel, or an error."""

    recording: str  # the path or utterance id; for `(samples, sample_rate)`, its index in the batch
    channels: Sequence[T] = ()  # one for each channel with distinct speech
    error: PyaccentError | None = None

    @property
    def result(self) -> T:
        """The only result. Raises `error`, or PyaccentError if channels have different speech."""
        if self.error:
            raise self.error
        if len(self.channels) > 1:
            raise PyaccentError(
                f"{self.recording}: the channels carry different speech. Use `channels`."
            )
        return self.channels[0]


@dataclass(frozen=True)
class _ArrayRecording(Recording):
    """A recording that the caller gave as `(samples, sample_rate)`."""

    source: object = None

    def open_utterances_or_errors(
        self, max_rate: int = MAX_RATE
    ) -> Iterator[tuple[str, str, AudioSignal | PyaccentError]]:
        location = f"input {self.rxfilename}"
        try:
            yield self.rxfilename, location, open_audio(self.source, max_rate)
        except PyaccentError as error:
            yield self.rxfilename, location, PyaccentError(f"{location}: {error}")


def iter_batch_results(
    processor: AudioProcessor[list[T]],
    inputs: BatchInputs,
    threads: int,
    speakers: Sequence[str | None] | None = None,
) -> Iterator[BatchResult[T]]:
    """Yield a result for each recording of `inputs`, in order, as soon as it is ready.

    An input is `(samples, sample_rate)` or whatever `expand_inputs` takes. `speakers` has the
    speaker of each input.
    """
    sources = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    if speakers is not None and len(speakers) != len(sources):
        raise PyaccentError(f"there are {len(sources)} inputs and {len(speakers)} speakers.")
    entries: list[InputUtterance | BatchResult[T]] = []
    for index, source in enumerate(sources):
        if isinstance(source, str | os.PathLike):
            expanded = expand_inputs([os.fspath(source)])
            entries += [BatchResult(os.fspath(source), error=error) for error in expanded.errors]
            utterances = expanded.utterances
        else:
            segments = Recording.from_file(str(index)).segments
            recording = _ArrayRecording(str(index), "", segments, source)
            utterances = [InputUtterance(str(index), recording)]
        if speakers is not None:
            utterances = [replace(utterance, speaker=speakers[index]) for utterance in utterances]
        entries += utterances

    all_utterances = [entry for entry in entries if isinstance(entry, InputUtterance)]
    outcomes = process_shards(processor, split_into_shards(processor, all_utterances), threads)
    finished: dict[InputUtterance, list[T] | PyaccentError] = {}
    for entry in entries:
        if isinstance(entry, BatchResult):
            yield entry
            continue
        while entry not in finished:  # pooling speakers changes the order
            finished.update([next(outcomes)])
        outcome = finished.pop(entry)
        if isinstance(outcome, PyaccentError):
            yield BatchResult(entry.name, error=outcome)
        else:
            yield BatchResult(entry.name, outcome)


def map_utterances(
    function: Callable[[AudioSignal, int], T],
    recordings: Sequence[Recording],
    threads: int,
    max_rate: int = MAX_RATE,
) -> Iterator[tuple[str, T | PyaccentError]]:
    """Yield each utterance id with `function(audio, thread count)` or its error; show progress."""
    shards = [[InputUtterance(key, item) for key in item.segments] for item in recordings]
    processor = AudioProcessor.from_function(
        lambda _, audio, thread_count: function(audio, thread_count), max_rate
    )
    with make_progress("Processing", shards) as progress:
        for utterance, outcome in process_shards(processor, shards, threads, progress):
            yield utterance.name, outcome


def make_progress(label: str, shards: Sequence[Shard]) -> Progress[InputUtterance]:
    """Return a display of progress that weights utterances by file size, if all sizes are known."""
    utterances = list(itertools.chain.from_iterable(shards))
    try:
        costs = {
            item: (1 + os.path.getsize(item.recording.rxfilename)) / len(item.recording.segments)
            for item in utterances
        }
    except (OSError, ValueError):
        costs = dict.fromkeys(utterances, 1.0)
    return Progress(label, costs, "recordings")


def split_into_shards(
    processor: AudioProcessor[T],
    utterances: Sequence[InputUtterance],
    pending: Collection[InputUtterance] | None = None,
    max_batch_size: int | None = None,
) -> list[Shard]:
    """Divide the `pending` utterances (default: all) into shards of whole recordings.

    If the processor pools speakers, a shard has recordings that share a speaker, including those
    that are not pending, so that a resumed run gives the same results.
    """
    pending = set(utterances if pending is None else pending)
    if not processor.pools_speakers:
        recordings = _group_by_recording(filter(pending.__contains__, utterances))
        batch_size = min(processor.batch_size, max_batch_size or processor.batch_size)
        return _join_recordings(recordings, batch_size)
    recordings_by_speaker: dict[object, list[Shard]] = {}
    for recording in _group_by_recording(utterances):
        recordings_by_speaker.setdefault(recording[0].speaker or recording[0], []).append(recording)
    return [
        shard
        for recordings in recordings_by_speaker.values()
        for shard in _join_recordings(recordings, _MAX_POOLED_RECORDINGS)
        if not pending.isdisjoint(shard)
    ]


def _group_by_recording(utterances: Iterable[InputUtterance]) -> list[Shard]:
    groups = itertools.groupby(utterances, lambda utterance: id(utterance.recording))
    return [list(group) for _, group in groups]


def _join_recordings(recordings: list[Shard], recording_count: int) -> list[Shard]:
    """Concatenate each `recording_count` consecutive `recordings`."""
    return [
        list(itertools.chain(*recordings[start : start + recording_count]))
        for start in range(0, len(recordings), recording_count)
    ]


def process_shards(
    processor: AudioProcessor[T],
    shards: Sequence[Shard],
    threads: int,
    progress: Progress[InputUtterance] | None = None,
) -> Iterator[tuple[InputUtterance, T | PyaccentError]]:
    """Yield each utterance of `shards` with its result or error. `threads` 0 is one per core."""
    threads = threads or count_usable_cores()
    worker_count = 1 if processor.batch_size > 1 else max(1, min(threads, len(shards)))

    stop_event = threading.Event()

    def report_fraction(batch: list[OpenUtterance], fraction: float) -> None:
        if stop_event.is_set():
            raise CancelledError
        if progress:
            progress.set_fraction_done((item.utterance for item in batch), fraction)

    def process_shard(shard: Shard) -> Iterator[tuple[InputUtterance, T | PyaccentError]]:
        for batch in _open_batches(processor, shard):
            if stop_event.is_set():
                return
            if isinstance(batch, list):
                with track_fraction_done(functools.partial(report_fraction, batch)):
                    outcomes = _process_batch(processor, batch, threads // worker_count)
            else:
                outcomes = [batch]
            if progress:
                progress.finish_items(utterance for utterance, _ in outcomes)
            yield from outcomes

    # With one worker, each shard's generator is consumed here, so its results stream.
    collect = iter if worker_count == 1 else list
    for outcomes in map_threads(
        lambda shard: collect(process_shard(shard)), shards, worker_count, stop_event=stop_event
    ):
        yield from outcomes


def _open_batches(
    processor: AudioProcessor[T], shard: Shard
) -> Iterator[list[OpenUtterance] | tuple[InputUtterance, PyaccentError]]:
    """Yield the batches of `shard`, and each unreadable utterance with its error."""
    batch: list[OpenUtterance] = []
    for utterances in _group_by_recording(shard):
        recording = utterances[0].recording
        segments = {utterance.name: recording.segments[utterance.name] for utterance in utterances}
        opened = replace(recording, segments=segments).open_utterances_or_errors(processor.max_rate)
        for utterance, (_, _, audio) in zip(utterances, opened, strict=True):
            if isinstance(audio, PyaccentError):
                yield utterance, audio
                continue
            is_pooled = processor.pools_speakers and utterance.speaker is not None
            if (
                batch
                and processor.pools_speakers
                and batch[0].utterance.speaker != utterance.speaker
            ):
                yield batch
                batch = []
            batch.append(OpenUtterance(utterance, audio))
            is_full = not is_pooled and len(batch) >= processor.batch_size
            if is_full or sum(item.audio.seconds for item in batch) >= _MAX_BATCH_SECONDS:
                yield batch
                batch = []
    if batch:
        yield batch


def _process_batch(
    processor: AudioProcessor[T], batch: list[OpenUtterance], threads: int
) -> list[tuple[InputUtterance, T | PyaccentError]]:
    """Return the outcomes of `batch`. After an error, its utterances are retried one by one."""
    utterances = [item.utterance for item in batch]
    try:
        return list(zip(utterances, processor.process_batch(batch, threads), strict=True))
    except PyaccentError as error:
        reason = str(error)
    except MemoryError:
        reason = "out of memory. Use fewer threads (--nj), or allow the job more memory."
    if len(batch) > 1:
        retries = (_process_batch(processor, [item], threads) for item in batch)
        return list(itertools.chain.from_iterable(retries))
    (utterance,) = utterances
    location, _ = utterance.recording.segments[utterance.name]
    return [(utterance, PyaccentError(f"{location}: {reason}"))]

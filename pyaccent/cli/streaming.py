"""What the Kaldi-compatible tools share: common arguments, and mapping over a table on threads."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Annotated, TypeVar

from pyaccent.arrays import Array
from pyaccent.errors import PyaccentError, UsageError, add_error_context
from pyaccent.io.records import Record, read_record
from pyaccent.io.tables import RandomAccessTable, write_table
from pyaccent.log import logger
from pyaccent.runtime.threads import group_into_batches, map_threads

T = TypeVar("T")

FeatsRspecifier = Annotated[str, "input features, such as scp:feats.scp"]
FeatsWspecifier = Annotated[str, "output features, such as ark:feats.ark"]
ThreadCount = Annotated[int, "number of threads; 0: one per CPU core"]
BinaryOutput = Annotated[bool, "write a single file in binary; tables follow their wspecifier"]
WeightsRspecifier = Annotated[str, "rspecifier of a vector of frame weights per utterance"]
Utt2SpkRspecifier = Annotated[str, "rspecifier of the utterance-to-speaker map"]

_MAX_THREAD_COUNT = 1000


def validate_thread_count(thread_count: int) -> int:
    """Return the value of --num-threads, or raise if it is out of range."""
    if not 0 <= thread_count <= _MAX_THREAD_COUNT:
        raise UsageError(
            f"--num-threads is {thread_count}; give a value from 0 to {_MAX_THREAD_COUNT}."
        )
    return thread_count


def map_records(
    function: Callable[[T], Record],
    records: Iterable[tuple[str, T]],
    get_size: Callable[[T], int],
    batch_size: int,
    thread_count: int,
) -> Iterator[tuple[str, Record]]:
    """Yield (key, function(value)) for each of `records`, in order.

    A thread takes a batch at a time, whose values' `get_size` adds up to about `batch_size`.
    """

    def process_batch(batch: list[tuple[str, T]]) -> list[tuple[str, Record]]:
        results = []
        for key, value in batch:
            with add_error_context(key):
                results.append((key, function(value)))
        return results

    record_batches = group_into_batches(records, lambda record: 1 + get_size(record[1]), batch_size)
    for results in map_threads(process_batch, record_batches, validate_thread_count(thread_count)):
        yield from results


def write_records(records: Iterable[tuple[str, Record]], wspecifier: str, rspecifier: str) -> None:
    """Write `records`. As in Kaldi, none is an error, which names their source, `rspecifier`."""
    record_count = 0
    with write_table(wspecifier) as write_entry:
        for key, value in records:
            write_entry(key, value)
            record_count += 1
        if not record_count:
            raise make_empty_table_error(rspecifier)
    logger.info("Wrote %d records.", record_count)


def make_empty_table_error(rspecifier: str) -> PyaccentError:
    return PyaccentError(f"{rspecifier} gave no records. Check it, and the command that made it.")


def open_frame_weights(rspecifier: str) -> Callable[[str, int], Array | None]:
    """Return a function from an utterance's key and frame count to its --weights, (frames,).

    The function returns None if `rspecifier` is empty.
    """
    if not rspecifier:
        return lambda key, frame_count: None
    table = RandomAccessTable(rspecifier, read_record)

    def get_weights(key: str, frame_count: int) -> Array:
        weights = table[key]
        if weights.shape != (frame_count,):
            raise PyaccentError(f"{rspecifier} needs a weight for each of {frame_count} frames.")
        return weights

    return get_weights

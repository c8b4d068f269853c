"""Reading and writing OpenFst's binary format, with standard arcs and Kaldi's lattice arcs.

Apart from the header, a file is a sequence of 32-bit fields, called `words` here. In a vector
FST each state record (final weight, 64-bit arc count) is followed by its arc records (ilabel,
olabel, weight, target). A const FST has a table of states and then a table of arcs.
"""

from __future__ import annotations

import struct
from dataclasses import dataclass, field
from io import BufferedReader

import numpy as np

from pyaccent.arrays import Floats, Ints, compute_offsets, expand_ranges
from pyaccent.errors import PyaccentError
from pyaccent.io.records import read_exactly, require_bytes
from pyaccent.jit import kernel

OPENFST_MAGIC = struct.pack("<i", 2125659606)
MAX_COST = 1e12  # in magnitude; sums of such costs stay far below the kernels' infinity

# By arc type: the number of floats in a weight, and whether a string of ids follows them.
_WEIGHT_FORMATS = {"standard": (1, False), "lattice4": (2, False), "compactlattice44": (2, True)}
_HEADER_FIELDS = struct.Struct("<iiQqqq")  # version, flags, properties, start, states, arcs
_FILE_VERSION = 2
_SYMBOL_TABLE_FLAGS = (1, 2)  # input and output symbols
_ALIGNED_FLAG = 4
# OpenFst computes the other properties on demand.
_EXPANDED_PROPERTY = 1
_MUTABLE_PROPERTY = 2
_MAX_READ_SIZE = 1 << 26


@dataclass(frozen=True)
class StoredWeights:
    """The weights of all arcs, or the final weights of all states."""

    costs: Floats  # (num_weights, floats per weight)
    string_starts: Ints  # indices into `StoredFst.string_data`
    string_lengths: Ints

    @classmethod
    def from_costs(cls, costs: Floats) -> StoredWeights:
        """Return tropical weights: one cost each, and empty strings."""
        return cls(costs[:, None], *np.zeros((2, len(costs)), np.int8))


@dataclass(frozen=True)
class StoredFst:
    """An FST as a file holds it: arcs sorted by source, and infinite cost for non-final states."""

    arc_type: str
    start_state: int  # -1 if the FST is empty
    out_degrees: Ints  # the number of arcs of each state
    ilabel: Ints
    olabel: Ints
    target: Ints
    arc_weights: StoredWeights
    final_weights: StoredWeights
    string_data: Ints = field(default_factory=lambda: np.zeros(0, np.int32))


def read_openfst(stream: BufferedReader) -> StoredFst:
    """Read and validate one vector or const FST, leaving `stream` just after its last byte."""
    if stream.read(4) != OPENFST_MAGIC:
        raise PyaccentError(
            "missing OpenFst's magic number: this is not a binary FST or lattice. Check the path."
        )
    fst_type = _read_string(stream)
    arc_type = _read_string(stream)
    is_supported = fst_type == "vector" or (fst_type, arc_type) == ("const", "standard")
    if arc_type not in _WEIGHT_FORMATS or not is_supported:
        raise PyaccentError(
            f"unsupported {fst_type} FST with {arc_type} arcs. Convert it to a vector or const "
            "FST with standard arcs."
        )
    header = read_exactly(stream, _HEADER_FIELDS.size)
    version, flags, _, start_state, num_states, num_arcs = _HEADER_FIELDS.unpack(header)
    has_valid_sizes = -1 <= start_state < num_states < 2**31 and num_arcs >= 0
    if not has_valid_sizes or flags & _ALIGNED_FLAG or version < _FILE_VERSION:
        raise PyaccentError(
            f"corrupt or unsupported FST header (version {version}, flags {flags}, start state "
            f"{start_state}, {num_states} states, {num_arcs} arcs). Rewrite it with fstconvert."
        )
    for flag in _SYMBOL_TABLE_FLAGS:
        if flags & flag:
            _skip_symbol_table(stream)
    if fst_type == "vector":
        fst = _read_vector_fst(stream, arc_type, start_state, num_states)
    else:
        fst = _read_const_fst(stream, start_state, num_states, num_arcs)
    _validate_fst(fst, num_states)
    return fst


def _validate_fst(fst: StoredFst, num_states: int) -> None:
    columns = fst.out_degrees, fst.ilabel, fst.olabel, fst.target
    if min(column.min(initial=0) for column in columns) < 0:
        raise _make_corruption_error("a label, state id or arc count is negative")
    if fst.target.max(initial=-1) >= num_states:
        raise _make_corruption_error(f"an arc enters state {fst.target.max()} of {num_states}")
    if fst.out_degrees.sum() != len(fst.target):
        raise _make_corruption_error(f"the states' arc counts do not sum to {len(fst.target)}")
    for weights in (fst.arc_weights, fst.final_weights):
        if not weights.costs.min(initial=0) >= -MAX_COST:
            raise _make_corruption_error(f"a cost is NaN or below {-MAX_COST:g}")


def _make_corruption_error(reason: str) -> PyaccentError:
    return PyaccentError(f"corrupt FST: {reason}. Rerun the step that wrote it.")


def _read_string(stream: BufferedReader) -> str:
    size = int.from_bytes(read_exactly(stream, 4), "little")
    return read_exactly(stream, size).decode(errors="replace")


def _read_words(stream: BufferedReader, num_words: int) -> Ints:
    """Read int32 values in chunks, since a graph may exceed the size limit of one record."""
    chunks = (
        read_exactly(stream, 4 * min(num_words - offset, _MAX_READ_SIZE))
        for offset in range(0, num_words, _MAX_READ_SIZE)
    )
    return np.frombuffer(b"".join(chunks), np.int32)


def _skip_symbol_table(stream: BufferedReader) -> None:
    read_exactly(stream, 4)  # magic number
    _read_string(stream)  # table name
    _, num_symbols = struct.unpack("<qq", read_exactly(stream, 16))
    for _ in range(num_symbols):
        _read_string(stream)
        read_exactly(stream, 8)  # symbol id


def _read_const_fst(
    stream: BufferedReader, start_state: int, num_states: int, num_arcs: int
) -> StoredFst:
    require_bytes(stream, 20 * num_states + 16 * num_arcs)
    # Columns: final cost, first arc, arc count, input epsilon count, output epsilon count.
    state_table = _read_words(stream, 5 * num_states).reshape(-1, 5)
    arc_table = _read_words(stream, 4 * num_arcs).reshape(-1, 4)
    return StoredFst(
        "standard",
        start_state,
        out_degrees=state_table[:, 2],
        ilabel=arc_table[:, 0],
        olabel=arc_table[:, 1],
        target=arc_table[:, 3],
        arc_weights=StoredWeights.from_costs(arc_table[:, 2].view("f4")),
        final_weights=StoredWeights.from_costs(state_table[:, 0].view("f4")),
    )


def _read_vector_fst(
    stream: BufferedReader, arc_type: str, start_state: int, num_states: int
) -> StoredFst:
    """Read the body of a vector FST, whose size in bytes is not in the header.

    Buffered bytes are scanned with peek(), and only those that belong to the FST are consumed.
    """
    require_bytes(stream, 12 * num_states)
    num_floats, has_strings = _WEIGHT_FORMATS[arc_type]
    buffer = bytearray()
    record_offsets = np.zeros(0, np.int64)
    cursor = np.array([0, 0, num_states, 0])  # see _scan_records
    num_missing_words = num_states
    while num_missing_words:
        if num_missing_words < 0:
            raise _make_corruption_error("a string length or arc count is negative")
        buffer += read_exactly(stream, min(4 * num_missing_words - len(buffer) % 4, _MAX_READ_SIZE))
        num_consumed_bytes = len(buffer)
        buffer += stream.peek(1)
        if len(record_offsets) <= len(buffer) // 12:  # a record has at least 12 bytes
            extension = np.empty(len(buffer) // 6, np.int64)
            record_offsets = np.concatenate([record_offsets[: cursor[1]], extension])
        num_words = len(buffer) // 4
        # The array view must not outlive the call: it would prevent resizing `buffer`.
        num_missing_words = _scan_records(
            np.frombuffer(buffer, np.int32, num_words),
            num_words,
            num_floats,
            has_strings,
            cursor,
            record_offsets,
        )
        if not num_missing_words:
            del buffer[4 * cursor[0] :]
        stream.read(len(buffer) - num_consumed_bytes)

    words = np.frombuffer(buffer, np.int32)
    record_offsets = record_offsets[: cursor[1]]
    state_offsets = ~record_offsets[record_offsets < 0]
    arc_offsets = record_offsets[record_offsets >= 0]
    final_weights = _extract_weights(words, state_offsets, num_floats, has_strings)
    arc_weights = _extract_weights(words, arc_offsets + 2, num_floats, has_strings)
    return StoredFst(
        arc_type,
        start_state,
        out_degrees=words[final_weights.string_starts + final_weights.string_lengths],
        ilabel=words[arc_offsets],
        olabel=words[arc_offsets + 1],
        target=words[arc_weights.string_starts + arc_weights.string_lengths],
        arc_weights=arc_weights,
        final_weights=final_weights,
        string_data=words,
    )


@kernel
def _scan_records(
    words: Ints,
    num_words: int,
    num_floats: int,
    has_strings: int,
    cursor: Ints,
    record_offsets: Ints,
) -> int:
    """Append each arc's offset, and the bitwise complement of each state's, to `record_offsets`.

    `cursor` lets the scan resume. It holds the offset, the number of records found, the number of
    states remaining, and the number of arcs remaining in the current state.
    Return a lower bound on the number of words still missing: 0 at the end, -1 for corrupt data.
    """
    offset = cursor[0]
    num_records = cursor[1]
    remaining_states = cursor[2]
    remaining_arcs = cursor[3]
    state_size = num_floats + has_strings + 2
    arc_size = num_floats + has_strings + 3
    while remaining_states + remaining_arcs > 0:
        length_offset = offset + num_floats + (2 if remaining_arcs else 0)
        string_length = 0
        if has_strings and length_offset < num_words:
            string_length = words[length_offset]
        end = offset + string_length + (arc_size if remaining_arcs else state_size)
        if string_length < 0 or (end <= num_words and not remaining_arcs and words[end - 2] < 0):
            return -1
        if end > num_words:
            cursor[0] = offset
            cursor[1] = num_records
            cursor[2] = remaining_states
            cursor[3] = remaining_arcs
            min_remaining_size = remaining_states * state_size + remaining_arcs * arc_size
            return offset + string_length + min_remaining_size - num_words
        if remaining_arcs:
            record_offsets[num_records] = offset
            remaining_arcs -= 1
        else:
            record_offsets[num_records] = ~offset
            remaining_states -= 1
            remaining_arcs = np.int64(words[end - 2])
        offset = end
        num_records += 1
    cursor[0] = offset
    cursor[1] = num_records
    return 0


def _extract_weights(
    words: Ints, offsets: Ints, num_floats: int, has_strings: bool
) -> StoredWeights:
    costs = words[offsets[:, None] + np.arange(num_floats)].view(np.float32)
    lengths = words[offsets + num_floats] if has_strings else np.zeros(len(offsets), np.int32)
    return StoredWeights(costs, offsets + num_floats + has_strings, lengths)


def gather_slices(values: Ints, starts: Ints, lengths: Ints) -> Ints:
    """Return the concatenation of `values[start : start + length]`, as int32."""
    offsets = compute_offsets(lengths)
    output = np.empty(offsets[-1], np.int32)
    _copy_slices(
        values, starts.astype(np.int64), output, offsets, lengths.astype(np.int64), len(lengths)
    )
    return output


@kernel
def _copy_slices(
    values: Ints, starts: Ints, output: Ints, output_starts: Ints, lengths: Ints, num_slices: int
) -> None:
    for index in range(num_slices):
        start = starts[index]
        output_start = output_starts[index]
        for offset in range(lengths[index]):
            output[output_start + offset] = values[start + offset]


def encode_vector_fst(fst: StoredFst) -> bytes:
    """Return the bytes of `fst` as an OpenFst vector FST."""
    num_floats, has_strings = _WEIGHT_FORMATS[fst.arc_type]
    is_state = np.zeros(len(fst.out_degrees) + len(fst.target), bool)  # by record
    is_state[compute_offsets(fst.out_degrees + 1)[:-1]] = True
    record_sizes = np.full(len(is_state), num_floats + has_strings + 3) - is_state
    record_sizes[is_state] += fst.final_weights.string_lengths
    record_sizes[~is_state] += fst.arc_weights.string_lengths
    record_offsets = compute_offsets(record_sizes)
    state_offsets = record_offsets[:-1][is_state]
    arc_offsets = record_offsets[:-1][~is_state]

    words = np.zeros(record_offsets[-1], np.int32)
    words[arc_offsets] = fst.ilabel
    words[arc_offsets + 1] = fst.olabel
    for weights, offsets, field_after_weight in (
        (fst.final_weights, state_offsets, fst.out_degrees),
        (fst.arc_weights, arc_offsets + 2, fst.target),
    ):
        words[offsets[:, None] + np.arange(num_floats)] = _encode_costs(weights)
        string_offsets = offsets + num_floats + has_strings
        lengths = weights.string_lengths.astype(np.int64)
        if has_strings:
            words[string_offsets - 1] = lengths
            starts = weights.string_starts.astype(np.int64)
            _copy_slices(fst.string_data, starts, words, string_offsets, lengths, len(lengths))
        words[string_offsets + lengths] = field_after_weight
    return _encode_header("vector", fst, _EXPANDED_PROPERTY | _MUTABLE_PROPERTY) + words.tobytes()


def encode_const_fst(fst: StoredFst) -> bytes:
    """Return the bytes of `fst` as a const FST, which loads fastest. Kaldi uses it for HCLG."""
    source, _ = expand_ranges(fst.out_degrees, fst.out_degrees)
    epsilon_counts = (
        np.bincount(source[labels == 0], minlength=len(fst.out_degrees))
        for labels in (fst.ilabel, fst.olabel)
    )
    first_arcs = compute_offsets(fst.out_degrees)[:-1]
    state_table = np.column_stack(
        [_encode_costs(fst.final_weights), first_arcs, fst.out_degrees, *epsilon_counts]
    )
    arc_table = np.column_stack(
        [fst.ilabel, fst.olabel, _encode_costs(fst.arc_weights), fst.target]
    )
    tables = (table.astype(np.int32, copy=False).tobytes() for table in (state_table, arc_table))
    return b"".join([_encode_header("const", fst, _EXPANDED_PROPERTY), *tables])


def _encode_costs(weights: StoredWeights) -> Ints:
    """Return the bit patterns of the float32 costs."""
    return weights.costs.astype(np.float32).view(np.int32)


def _encode_header(fst_type: str, fst: StoredFst, properties: int) -> bytes:
    type_names = b"".join(
        struct.pack("<i", len(name)) + name.encode() for name in (fst_type, fst.arc_type)
    )
    fields = _HEADER_FIELDS.pack(
        _FILE_VERSION, 0, properties, fst.start_state, len(fst.out_degrees), len(fst.target)
    )
    return OPENFST_MAGIC + type_names + fields

"""Kaldi's tool for reading alignments: ali-to-phones."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator
from io import BufferedReader
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np

from pyaccent.arrays import Ints
from pyaccent.cli.streaming import make_empty_table_error, write_records
from pyaccent.errors import PyaccentError, UsageError
from pyaccent.hmm.alignment import find_phone_starts
from pyaccent.hmm.transitions import TransitionModel, read_transition_model
from pyaccent.io.fields import FieldReader
from pyaccent.io.input_protection import protect_inputs
from pyaccent.io.records import BINARY_MARKER, EncodedRecord, Record
from pyaccent.io.streams import open_output
from pyaccent.io.tables import Specifier, is_table, read_integers, read_location, read_table
from pyaccent.lang.directory import read_symbol_table

_SIZE_PREFIX = 4  # Kaldi's binary format puts this byte count before each int32


class _PhoneSegmentation(NamedTuple):
    key: str
    phone_ids: Ints
    frame_counts: Ints


@protect_inputs()
def ali_to_phones(
    model_in: Annotated[str, "the model of the alignments, such as final.mdl"],
    alignments_rspecifier: Annotated[str, "input alignments, such as 'ark:gunzip -c ali.1.gz|'"],
    phones_out: Annotated[str, "wspecifier of the phone ids, or with --ctm-output a file or -"],
    *,
    ctm_output: Annotated[bool, "write CTM: utterance, 1, start, duration and phone"] = False,
    frame_shift: Annotated[float, "frame shift in seconds, for --ctm-output"] = 0.01,
    phone_symbol_table: Annotated[Path | None, "phones.txt, to name the CTM's phones"] = None,
    per_frame: Annotated[bool, "write the phone of each frame"] = False,
    write_lengths: Annotated[bool, "write each phone with its number of frames"] = False,
) -> None:
    """Convert alignments to phone sequences, or to a CTM of phones."""
    if per_frame and write_lengths:
        raise UsageError("give only one of --per-frame and --write-lengths.")
    if frame_shift <= 0:
        raise UsageError(f"--frame-shift is {frame_shift:g}; give a positive number of seconds.")
    if phone_symbol_table and not ctm_output:
        raise UsageError("--phone-symbol-table is only for --ctm-output. Give both or neither.")
    if ctm_output and is_table(phones_out):
        raise UsageError(f"--ctm-output writes a file, not '{phones_out}'. Give a path, or -.")
    model = read_location(model_in, _read_transition_model)
    segmentations = _iter_segmentations(model, alignments_rspecifier)
    if ctm_output:
        phone_names = _read_phone_names(phone_symbol_table, model)
        _write_ctm(segmentations, phones_out, phone_names, frame_shift)
        return
    binary = "t" not in Specifier.parse(phones_out).flags

    def make_record(segmentation: _PhoneSegmentation) -> Record:
        _, phone_ids, frame_counts = segmentation
        if write_lengths:
            return _encode_pairs(
                zip(phone_ids.tolist(), frame_counts.tolist(), strict=True), binary
            )
        return (phone_ids.repeat(frame_counts) if per_frame else phone_ids).astype(np.int32)

    records = ((segmentation.key, make_record(segmentation)) for segmentation in segmentations)
    write_records(records, phones_out, alignments_rspecifier)


def _read_transition_model(stream: BufferedReader) -> TransitionModel:
    model = read_transition_model(FieldReader(stream, "a model such as final.mdl"))
    stream.read()  # a command that writes the model must not get SIGPIPE
    return model


def _iter_segmentations(model: TransitionModel, rspecifier: str) -> Iterator[_PhoneSegmentation]:
    """Yield the phones of each alignment of `rspecifier`. Raise if it has none."""
    is_empty = True
    for key, alignment in read_table(rspecifier, read_integers):
        is_empty = False
        is_invalid = (alignment < 1) | (alignment >= len(model.phone))
        if is_invalid.any():
            raise PyaccentError(
                f"{rspecifier}: {key}: the model has no transition id {alignment[is_invalid][0]}. "
                "Give the model that made the alignments."
            )
        if _has_leading_self_loops(model, alignment):
            start_frames = np.append(0, 1 + np.flatnonzero(model.is_final[alignment[:-1]]))
        else:
            start_frames = find_phone_starts(model, alignment)
        frame_counts = np.diff(start_frames, append=len(alignment))
        phone_ids = model.phone[alignment[start_frames]]
        if (phone_ids.repeat(frame_counts) != model.phone[alignment]).any():
            raise PyaccentError(
                f"{rspecifier}: {key}: the alignment leaves a phone before its final state. Give "
                "the model that made the alignments."
            )
        yield _PhoneSegmentation(key, phone_ids, frame_counts)
    if is_empty:
        raise make_empty_table_error(rspecifier)


def _has_leading_self_loops(model: TransitionModel, alignment: Ints) -> bool:
    """Return whether self-loops precede forward transitions, as with Kaldi's --reorder=false."""
    states = model.transition_state[alignment]
    is_state_start = np.diff(states, prepend=-1) != 0
    return bool(model.is_self_loop[alignment[is_state_start]].any())


def _read_phone_names(symbol_table_path: Path | None, model: TransitionModel) -> list[str]:
    """Return the name of each phone id of `model`: its symbol or, without a table, its number."""
    max_phone_id = int(model.phone.max())
    if not symbol_table_path:
        return [str(phone_id) for phone_id in range(max_phone_id + 1)]
    names = list(read_symbol_table(symbol_table_path))
    if max_phone_id >= len(names):
        raise PyaccentError(
            f"{symbol_table_path} has no phone {max_phone_id}. Give the model's phones.txt."
        )
    return names


def _write_ctm(
    segmentations: Iterable[_PhoneSegmentation],
    wxfilename: str,
    phone_names: list[str],
    frame_shift: float,
) -> None:
    decimals = 2 if frame_shift > 0.01 else 3  # as in Kaldi, whose float32 0.01 is below 0.01
    with open_output(wxfilename) as stream:
        for key, phone_ids, frame_counts in segmentations:
            starts = (np.cumsum(frame_counts) - frame_counts) * frame_shift
            rows = zip(
                starts.tolist(),
                (frame_counts * frame_shift).tolist(),
                phone_ids.tolist(),
                strict=True,
            )
            lines = [
                f"{key} 1 {start:.{decimals}f} {duration:.{decimals}f} {phone_names[phone_id]}\n"
                for start, duration, phone_id in rows
            ]
            stream.write("".join(lines).encode())


def _encode_pairs(pairs: Iterable[tuple[int, int]], binary: bool) -> EncodedRecord:
    """Encode `pairs` as Kaldi's vector of int32 pairs."""
    if not binary:
        text = "; ".join(f"{first} {second} " for first, second in pairs)
        return EncodedRecord(f"{text}\n".encode())
    chunks = [
        struct.pack("<BiBi", _SIZE_PREFIX, first, _SIZE_PREFIX, second) for first, second in pairs
    ]
    return EncodedRecord(
        b"".join([BINARY_MARKER, struct.pack("<Bi", _SIZE_PREFIX, len(chunks)), *chunks])
    )

"""Kaldi's tools for copying and measuring feature tables: copy-feats and feat-to-len."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack
from typing import Annotated

from pyaccent.arrays import Floats
from pyaccent.cli.streaming import BinaryOutput, FeatsRspecifier, write_records
from pyaccent.errors import UsageError
from pyaccent.io.htk_sphinx import read_htk, read_sphinx
from pyaccent.io.input_protection import protect_inputs
from pyaccent.io.records import CompressedMatrix, Record, write_record
from pyaccent.io.streams import open_output
from pyaccent.io.tables import is_table, read_features, read_location, read_table, write_table


@protect_inputs()
def copy_feats(
    feats_in: Annotated[str, "rspecifier, or a file that holds one matrix"],
    feats_out: Annotated[str, "wspecifier, or a file for one matrix"],
    *,
    binary: BinaryOutput = True,
    compress: Annotated[bool, "write compressed matrices"] = False,
    compression_method: Annotated[int, "Kaldi's compression method, from 1 (automatic) to 7"] = 1,
    htk_in: Annotated[bool, "read the input as HTK features"] = False,
    sphinx_in: Annotated[bool, "read the input as Sphinx features"] = False,
    write_num_frames: Annotated[str, "wspecifier for each utterance's number of frames"] = "",
) -> None:
    """Copy features, and optionally change their format."""
    if not 1 <= compression_method <= 7:
        raise UsageError(f"--compression-method is {compression_method}; give a value from 1 to 7.")
    read_input = read_htk if htk_in else read_sphinx if sphinx_in else read_features

    def make_record(features: Floats) -> Record:
        return CompressedMatrix(features, compression_method) if compress else features

    if not is_table(feats_in) and not is_table(feats_out):
        features = read_location(feats_in, read_input)
        with open_output(feats_out) as stream:
            write_record(stream, make_record(features), binary)
        return
    with ExitStack() as stack:
        write_frame_count = None
        if write_num_frames:
            write_frame_count = stack.enter_context(write_table(write_num_frames))

        def generate_records() -> Iterator[tuple[str, Record]]:
            for key, features in read_table(feats_in, read_input):
                if write_frame_count:
                    write_frame_count(key, len(features))
                yield key, make_record(features)

        write_records(generate_records(), feats_out, feats_in)


@protect_inputs()
def feat_to_len(
    feats_rspecifier: FeatsRspecifier,
    lengths_wspecifier: Annotated[str, "output frame counts, such as ark,t:utt2num_frames"] = "",
) -> None:
    """Write the number of frames of each utterance. With no output argument, print their total."""
    table = read_table(feats_rspecifier, read_features)
    frame_counts = ((key, len(features)) for key, features in table)
    if lengths_wspecifier:
        write_records(frame_counts, lengths_wspecifier, feats_rspecifier)
    else:
        print(sum(frame_count for _, frame_count in frame_counts))

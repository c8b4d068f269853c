"""Summaries of archives, models, graphs and audio files, for `pyaccent inspect`."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pyaccent.arrays import Array
from pyaccent.errors import PyaccentError, add_error_context, format_truncated_list
from pyaccent.feat.plp import PlpComputer, PlpOptions
from pyaccent.fst.files import OPENFST_MAGIC
from pyaccent.fst.model import read_fst
from pyaccent.gmm.files import read_gmm
from pyaccent.hmm.model import read_acoustic_model
from pyaccent.io.audio import AUDIO_SUFFIXES, read_audio, read_audio_entry, read_wave_record
from pyaccent.io.audio_signal import Audio
from pyaccent.io.records import read_record
from pyaccent.io.streams import open_decompressed, open_file
from pyaccent.io.tables import is_table, read_archive, read_file, read_location, read_table
from pyaccent.io.text import read_text
from pyaccent.lattice.files import read_lattice
from pyaccent.report.tables import ReportTable
from pyaccent.tree.model import read_tree

_MAX_LISTED_RECORDS = 5
_MAX_LISTED_VALUES = 6
_SIGNATURE_BYTES = 4096
# The pattern that each file type starts with. The first match wins.
_SIGNATURES = {
    "gmm": rb"(\0B|\s*)<DiagGMM",
    "model": rb"(\0B|\s*)<TransitionModel>",
    "tree": rb"(\0B|\s*)ContextDependency",
    "graph": re.escape(OPENFST_MAGIC),
    "lattices": rb"\S+ " + re.escape(OPENFST_MAGIC),
    "matrix": rb"\0B|\s*\[",
    "arpa": rb"\s*\\data\\",
    "wave archive": rb"\S+ RIFF",
    "audio": rb"RIFF|fLaC|NIST_1A",
}


def summarise_file(target: str) -> Iterator[str]:
    """Yield lines that describe the contents of `target`, a path or an rspecifier."""
    file_type = _detect_file_type(target)
    if file_type == "gmm":
        gmm = read_location(target, read_gmm)
        yield f"{target}: a diagonal GMM of {gmm.num_gaussians} Gaussians in {gmm.dim} dimensions"
        for name, values in vars(gmm).items():
            yield f"{name}: {values.min():.4g} to {values.max():.4g}"
    elif file_type in ("model", "tree", "graph", "lattices"):
        yield f"{target}: {_describe_recogniser_file(file_type, Path(target))}"
    elif file_type == "arpa":
        counts = re.findall(r"(?m)^ngram\s+([0-9]+)\s*=\s*([0-9]+)", read_text(Path(target)))
        sizes = ", ".join(f"{count} {order}-grams" for order, count in counts)
        yield f"{target}: an ARPA model with {sizes}"
    else:
        yield from _summarise_records(target)


def _describe_recogniser_file(file_type: str, path: Path) -> str:
    """Return the size of an acoustic model, a decision tree, a graph or a lattice archive."""
    if file_type == "model":
        model = read_file(path, read_acoustic_model)
        sizes = f"{len(model.am_gmm)} states and {model.am_gmm.gaussians.num_gaussians} Gaussians"
        return f"a GMM-HMM of {sizes} in {model.dim} dimensions"
    if file_type == "tree":
        tree = read_file(path, read_tree)
        return (
            f"a decision tree with {tree.num_pdfs} leaves, "
            f"for contexts of {tree.context_width} phones"
        )
    if file_type == "graph":
        graph = read_file(path, read_fst)
        return f"a graph of {graph.num_states} states and {len(graph.arcs.cost)} arcs"
    lattice_count = frame_count = arc_count = 0
    for _, lattice in read_archive(path, read_lattice):
        lattice_count += 1
        frame_count += lattice.compute_state_times()[-1]
        arc_count += lattice.num_arcs
    return f"{lattice_count} lattices, with {frame_count} frames and {arc_count} arcs in total"


def read_values_to_plot(target: str, key: str) -> tuple[str, Array]:
    """Return a title and the values of the record `key`, or of the first non-empty record.

    The values of audio are the PLP features of its loudest channel; those of a GMM are its means.
    """
    if _detect_file_type(target) == "gmm":
        return target, read_location(target, read_gmm).means
    for record_key, record in _read_records(target):
        if key in ("", record_key):
            values = _compute_plp_features(record) if isinstance(record, Audio) else record
            if values.size:
                return record_key or target, values
    key_phrase = f" with the key {key}" if key else ""
    raise PyaccentError(
        f"{target} has no non-empty record{key_phrase} to plot. Check the path and --key."
    )


def _compute_plp_features(audio: Audio) -> Array:
    """Return default PLP features of the channel with the most energy, shape (frames, dim)."""
    options = PlpOptions()
    channels = audio.resample(round(options.frames.sample_frequency)).samples
    features, _ = PlpComputer(options)(max(channels, key=lambda samples: samples @ samples))
    return features


def _detect_file_type(target: str) -> str:
    """Return "table" for an rspecifier, else a key of `_SIGNATURES`, "script" or "archive"."""
    if is_table(target):
        return "table"
    with open_decompressed(Path(target)) as stream:
        head = stream.read(_SIGNATURE_BYTES)
    for file_type, signature in _SIGNATURES.items():
        if re.match(signature, head):
            return file_type
    suffix = Path(target).suffix.lower()
    if suffix in AUDIO_SUFFIXES:
        return "audio"
    return "script" if suffix == ".scp" else "archive"


def _read_records(target: str) -> Iterator[tuple[str, Array | Audio]]:
    """Yield the (key, record) pairs of `target`. A file with a single record has an empty key."""
    match _detect_file_type(target):
        case "audio":
            yield "", read_audio(target)
        case "matrix":
            with open_file(target) as stream, add_error_context(target):
                yield "", read_record(stream)
        case "archive":
            yield from read_archive(Path(target), read_record)
        case "wave archive":
            yield from read_archive(Path(target), read_wave_record)
        case "table":
            yield from read_table(target, read_record, _read_script_entry)
        case _:
            yield from read_table(f"scp:{target}", read_record, _read_script_entry)


def _read_script_entry(location: str) -> Array | Audio:
    """Read `location` as an array, or else as audio: a script file does not declare its type."""
    try:
        return read_location(location, read_record)
    except PyaccentError as array_error:
        try:
            return read_audio_entry(location)
        except PyaccentError:
            raise array_error from None


def _summarise_records(target: str) -> Iterator[str]:
    """Yield the records' types and total size, statistics of their values, and the first few."""
    preview_rows: list[list[str]] = []
    counts_by_type = Counter[str]()
    totals_by_unit = {"rows": 0.0, "seconds": 0.0}
    moments = np.zeros(3)  # the values' count, sum, and sum of squares
    minimum = np.inf
    maximum = -np.inf
    for key, record in _read_records(target):
        if isinstance(record, Audio):
            values = record.samples
            counts_by_type[f"recordings at {record.rate} Hz"] += 1
            totals_by_unit["seconds"] += record.seconds
        else:
            values = record
            shape_name = f"matrices of {values.shape[1]} columns" if values.ndim == 2 else "vectors"
            counts_by_type[f"{values.dtype} {shape_name}"] += 1
            totals_by_unit["rows"] += len(values)
        if len(preview_rows) < _MAX_LISTED_RECORDS:
            preview_rows.append([key, " x ".join(map(str, values.shape)), _format_head(values)])
        if values.size:
            moments += values.size, values.sum(dtype=float), np.square(values, dtype=float).sum()
            minimum = min(minimum, values.min())
            maximum = max(maximum, values.max())

    contents = format_truncated_list(
        [f"{count} {record_type}" for record_type, count in counts_by_type.items()]
    )
    sizes = "".join(
        f"; {round(total, 2):.12g} {unit} in total"
        for unit, total in totals_by_unit.items()
        if total
    )
    yield f"{target}: {contents or 'no records'}{sizes}"
    if moments[0]:
        mean, mean_square = moments[1:] / moments[0]
        stddev = np.sqrt(max(mean_square - mean**2, 0))
        yield f"values: {minimum:.4g} to {maximum:.4g}, mean {mean:.4g}, stddev {stddev:.4g}"
    if preview_rows:
        yield ReportTable(["key", "shape", "first values"], preview_rows).as_text()


def _format_head(values: Array) -> str:
    """Return the first few elements of `values`, with an ellipsis if there are more."""
    text = " ".join(f"{value:.4g}" for value in values.flat[:_MAX_LISTED_VALUES])
    return f"{text} ..." if values.size > _MAX_LISTED_VALUES else text

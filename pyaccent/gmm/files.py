"""Read and write diagonal GMMs and their statistics in Kaldi's file formats."""

from __future__ import annotations

import itertools
import struct
from collections.abc import Iterable, Iterator
from io import BufferedReader

import numpy as np

from pyaccent.arrays import Array
from pyaccent.errors import PyaccentError
from pyaccent.gmm.model import MAX_FEATURE, MAX_PARAMETER, DiagGmm, GmmStats
from pyaccent.io.records import (
    BINARY_MARKER,
    as_matrix,
    encode_object,
    read_binary_marker,
    read_object,
    read_token,
)

# Kaldi's GmmUpdateFlags: means, variances, weights, transitions and all.
_UPDATE_FLAG_BITS = {"m": 1, "v": 2, "w": 4, "t": 8, "a": 15}
_WEIGHT_TOLERANCE = 1e-3  # a stored weight may exceed 1 by rounding


def read_gmm(stream: BufferedReader) -> DiagGmm:
    """Read a GMM file such as final.dubm, in binary or text form."""
    return read_gmm_object(stream, read_binary_marker(stream))


def read_gmm_object(stream: BufferedReader, binary: bool) -> DiagGmm:
    """Read and validate one <DiagGMM> object, from a stream that is past its binary header."""
    if read_token(stream).strip() not in (b"<DiagGMM>", b"<DiagGMMBegin>"):
        raise PyaccentError("this is not a diagonal GMM. Give a file such as final.dubm.")
    arrays = {}
    while (token := read_token(stream).strip()) not in (b"</DiagGMM>", b"<DiagGMMEnd>"):
        if token not in (b"<GCONSTS>", b"<WEIGHTS>", b"<MEANS_INVVARS>", b"<INV_VARS>"):
            raise PyaccentError(
                "the GMM is truncated or corrupt: </DiagGMM> is missing. Regenerate the file."
            )
        arrays[token] = read_object(stream, binary).astype(float)
    weights = arrays.get(b"<WEIGHTS>", np.zeros(0))
    means_invvars = as_matrix(arrays.get(b"<MEANS_INVVARS>", np.zeros(0)))
    inv_vars = as_matrix(arrays.get(b"<INV_VARS>", np.zeros(0)))
    shapes_match = weights.shape == inv_vars.shape[:1] and means_invvars.shape == inv_vars.shape
    if not (shapes_match and inv_vars.size and _is_in_range(weights, means_invvars, inv_vars)):
        raise PyaccentError(
            "the GMM's weights, means and variances have inconsistent shapes or out-of-range "
            "values. Retrain it."
        )
    return DiagGmm(weights, means_invvars / inv_vars, 1 / inv_vars)


def _is_in_range(weights: Array, means_invvars: Array, inv_vars: Array) -> bool:
    """Return whether the parameters are valid, and give finite float32 log-likelihoods."""
    return bool(
        0 <= weights.min() <= weights.max() <= 1 + _WEIGHT_TOLERANCE
        and weights.any()
        and 1 / MAX_PARAMETER <= inv_vars.min() <= inv_vars.max() <= MAX_PARAMETER
        and (np.abs(means_invvars) <= MAX_FEATURE * inv_vars).all()
    )


def encode_gmm(gmm: DiagGmm, binary: bool = True) -> bytes:
    """Return the contents of a Kaldi GMM file, with float32 parameters."""
    return next(encode_gmm_parts(gmm, [0, gmm.num_gaussians], binary))


def encode_gmm_parts(gmm: DiagGmm, offsets: Iterable[int], binary: bool = True) -> Iterator[bytes]:
    """Yield a GMM file for the Gaussians between each two consecutive `offsets`."""
    parameters = gmm.compute_natural_parameters()
    arrays = {
        "GCONSTS": parameters[:, -1],
        "WEIGHTS": gmm.weights,
        "MEANS_INVVARS": parameters[:, : gmm.dim],
        "INV_VARS": 1 / gmm.variances,
    }
    for start, end in itertools.pairwise(offsets):
        part = {name: array[start:end] for name, array in arrays.items()}
        yield _encode_tagged_arrays("DiagGMM", b"", part, binary)


def encode_gmm_stats(stats: GmmStats, flags: str = "mvw", binary: bool = True) -> bytes:
    """Return the contents of an accumulator file, as gmm-global-acc-stats writes it.

    `flags` is Kaldi's --update-flags. As there, v implies m, and w is always set.
    """
    flag_bits = _UPDATE_FLAG_BITS["w"]
    for letter in flags:
        flag_bits |= _UPDATE_FLAG_BITS[letter]
    if "v" in flags:
        flag_bits |= _UPDATE_FLAG_BITS["m"]
    num_gaussians, dim = stats.mean_accumulator.shape
    # A negative size byte marks an unsigned integer.
    flag_bytes = struct.pack("<bH", -2, flag_bits) if binary else b"%d " % flag_bits
    header = b"<VECSIZE> %b<NUMCOMPONENTS> %b<FLAGS> %b" % (
        encode_object(dim, binary),
        encode_object(num_gaussians, binary),
        flag_bytes,
    )
    arrays = {
        "OCCUPANCY": stats.occupancy,
        "MEANACCS": stats.mean_accumulator
        if flag_bits & _UPDATE_FLAG_BITS["m"]
        else np.zeros((0, 0)),
        "DIAGVARACCS": stats.variance_accumulator
        if flag_bits & _UPDATE_FLAG_BITS["v"]
        else np.zeros((0, 0)),
    }
    return _encode_tagged_arrays("GMMACCS", header, arrays, binary)


def _encode_tagged_arrays(tag: str, header: bytes, arrays: dict[str, Array], binary: bool) -> bytes:
    """Return a file of `<tag> header <name> array ... </tag>`."""
    chunks = [BINARY_MARKER if binary else b"", f"<{tag}> ".encode(), header]
    for name, array in arrays.items():
        chunks.append(f"<{name}> ".encode())
        chunks.append(encode_object(array.astype(np.float32), binary))
    chunks.append(f"</{tag}> ".encode())
    return b"".join(chunks)

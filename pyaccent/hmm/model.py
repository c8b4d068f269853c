"""The GMM-HMM acoustic model, and its file format, which is Kaldi's final.mdl."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from io import BufferedReader

from pyaccent.arrays import Floats
from pyaccent.errors import PyaccentError
from pyaccent.gmm.am_diag_gmm import AmDiagGmm
from pyaccent.gmm.am_scorer import AmGmmScorer
from pyaccent.gmm.files import encode_gmm_parts, read_gmm_object
from pyaccent.hmm.topology import NEURAL_MODEL_MESSAGE
from pyaccent.hmm.transitions import TransitionModel, encode_transition_model, read_transition_model
from pyaccent.io.fields import FieldReader, encode_fields
from pyaccent.io.records import BINARY_MARKER


@dataclass(frozen=True)
class AcousticModel:
    """A transition model, and a GMM for each of its pdfs."""

    transition_model: TransitionModel
    am_gmm: AmDiagGmm

    @property
    def dim(self) -> int:
        return self.am_gmm.gaussians.dim

    @cached_property
    def scorer(self) -> AmGmmScorer:
        return AmGmmScorer(self.am_gmm)

    def require_features(self, features: Floats) -> None:
        """Raise PyaccentError unless `features` is (frames, dim), with values that are in range."""
        self.am_gmm.gaussians.require_features(features)


def read_acoustic_model(stream: BufferedReader) -> AcousticModel:
    """Read and validate a file such as final.mdl, in binary or text form."""
    reader = FieldReader(stream, "a GMM-HMM model such as final.mdl")
    transition_model = read_transition_model(reader)
    if reader.expect_token("<DIMENSION>", "<Nnet>", "<Nnet3>") != "<DIMENSION>":
        raise PyaccentError(NEURAL_MODEL_MESSAGE)
    dim = reader.read_integer()
    reader.expect_token("<NUMPDFS>")
    num_pdfs = reader.read_integer()
    gmms = [read_gmm_object(stream, reader.binary) for _ in range(num_pdfs)]
    has_every_pdf = set(transition_model.pdf) <= set(range(num_pdfs))
    if {gmm.dim for gmm in gmms} != {dim} or not has_every_pdf:
        raise reader.make_format_error()
    return AcousticModel(transition_model, AmDiagGmm.from_gmms(gmms))


def encode_acoustic_model(model: AcousticModel) -> bytes:
    """Return the contents of a binary final.mdl."""
    header = encode_fields("<DIMENSION>", model.dim, "<NUMPDFS>", len(model.am_gmm))
    gmm_files = encode_gmm_parts(model.am_gmm.gaussians, model.am_gmm.pdf_offsets.tolist())
    encoded_gmms = [contents.removeprefix(BINARY_MARKER) for contents in gmm_files]
    return b"".join(
        [BINARY_MARKER, encode_transition_model(model.transition_model), header, *encoded_gmms]
    )

"""Frame selection and CMLLR estimation for speaker adaptation, in training and in decoding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pyaccent.arrays import Floats, Ints, Mask
from pyaccent.hmm.transitions import TransitionModel
from pyaccent.transform.affine_stats import AffineTransformStats
from pyaccent.transform.cmllr import estimate_cmllr

MIN_ADAPTATION_FRAMES = 500  # of speech, as Kaldi's --fmllr-min-count
MAX_ADAPTATION_FRAMES = 30_000  # for each test speaker; further frames hardly change the transform
_PRIOR_FRAMES = 100  # weight of the prior that pulls a transform towards the identity
_SILENCE_STRIDE_FRAMES = 20


class PdfPosteriors(NamedTuple):
    """Sparse pdf posteriors: three parallel arrays, with an entry for each (frame, pdf) pair."""

    frame_indices: Ints
    pdf_ids: Ints
    weights: Floats


def get_silence_pdf_mask(transition_model: TransitionModel, silence_phones: Sequence[int]) -> Mask:
    """Return a (num_pdfs,) mask that is true for the pdfs of `silence_phones`."""
    phone_ids = transition_model.triples[:, 0]
    pdf_ids = transition_model.triples[:, 2]
    is_silence = np.zeros(transition_model.pdf.max() + 1, bool)
    is_silence[pdf_ids[np.isin(phone_ids, silence_phones)]] = True
    return is_silence


def subsample_silence(
    transition_model: TransitionModel, silence_phones: Sequence[int], posteriors: PdfPosteriors
) -> PdfPosteriors:
    """Return `posteriors` with all speech entries, and the silence entries of every 20th frame.

    Silence carries little information about the speaker.
    """
    frame_indices, pdf_ids, weights = posteriors
    is_silence = get_silence_pdf_mask(transition_model, silence_phones)[pdf_ids]
    is_kept = ~is_silence | (frame_indices % _SILENCE_STRIDE_FRAMES == 0)
    return PdfPosteriors(frame_indices[is_kept], pdf_ids[is_kept], weights[is_kept])


def convert_alignment_to_posteriors(
    transition_model: TransitionModel, silence_phones: Sequence[int], alignment: Ints
) -> PdfPosteriors:
    """Convert `alignment` to pdf posteriors of weight 1, and subsample its silence.

    `alignment` has a transition id for each frame. Frames with id 0 are unaligned, and skipped.
    """
    frame_indices = np.flatnonzero(alignment)
    pdf_ids = transition_model.pdf[alignment[frame_indices]]
    posteriors = PdfPosteriors(frame_indices, pdf_ids, np.ones(len(frame_indices)))
    return subsample_silence(transition_model, silence_phones, posteriors)


def estimate_speaker_transform(
    stats: AffineTransformStats, prior_stats: AffineTransformStats, initial_transform: Floats | None
) -> Floats:
    """Estimate a speaker's (dim, dim + 1) CMLLR transform from `stats`.

    `prior_stats` is the model's `compute_cmllr_prior_stats`, which smooths towards the identity.
    With fewer than `MIN_ADAPTATION_FRAMES` frames, the result is the identity.
    """
    if stats.occupancy < MIN_ADAPTATION_FRAMES:
        return np.eye(*stats.linear.shape, dtype=np.float32)
    return estimate_cmllr(stats + prior_stats * _PRIOR_FRAMES, initial_transform)


def map_pdfs_to_base_phones(transition_model: TransitionModel) -> Ints:
    """Return a (num_pdfs,) phone id that is the same for all word-position variants of a phone."""
    phone_ids = transition_model.triples[:, 0]
    pdf_ids = transition_model.triples[:, 2]
    phone_to_base = np.arange(phone_ids.max() + 1)
    pdf_to_base = np.full(pdf_ids.max() + 1, phone_ids.max())
    # Label propagation: the variants of a phone are connected through the pdfs that they share.
    for _ in range(3):
        np.minimum.at(pdf_to_base, pdf_ids, phone_to_base[phone_ids])
        np.minimum.at(phone_to_base, phone_ids, pdf_to_base[pdf_ids])
    return pdf_to_base

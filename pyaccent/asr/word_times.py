"""Start and end frames of recognised words, by forced alignment."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pyaccent.arrays import Floats, Ints
from pyaccent.decoder.align import ForcedAligner
from pyaccent.hmm.alignment import find_word_frame_ranges
from pyaccent.hmm.model import AcousticModel
from pyaccent.lang.directory import Lang
from pyaccent.log import logger
from pyaccent.tree.model import ContextDependency

UNALIGNED_WARNING = "could not be aligned, so their word times are evenly spaced estimates"


def align_words(
    model: AcousticModel,
    tree: ContextDependency,
    lang: Lang,
    hypotheses: Sequence[Sequence[str]],
    features: Sequence[Floats],
) -> list[Ints | None]:
    """Return each utterance's (num_words, 2) start and exclusive end frames, or None on failure.

    `hypotheses` and `features` hold each utterance's words and (num_frames, dim) model input. A
    consensus hypothesis need not be a path of its lattice, so the words are force-aligned.
    """
    word_ids = [np.array([lang.word_ids[word] for word in words], np.int32) for words in hypotheses]
    aligner = ForcedAligner(model, tree, lang.pronunciations, word_ids)
    results: list[Ints | None] = []
    for index, (words, frames) in enumerate(zip(hypotheses, features, strict=True)):
        alignment = aligner.align_transcript(index, frames)
        if alignment.any():
            results.append(
                find_word_frame_ranges(model.transition_model, alignment, lang.word_positions)
            )
        else:
            results.append(None if len(words) else np.zeros((0, 2), int))
    return results


def compute_word_frame_ranges(
    model: AcousticModel,
    tree: ContextDependency,
    lang: Lang,
    hypotheses: Sequence[Sequence[str]],
    features: Sequence[Floats],
) -> list[Ints]:
    """Return each utterance's (num_words, 2) start and exclusive end frames.

    Where `align_words` fails, the words divide the frames equally, and a warning is logged.
    """
    results = align_words(model, tree, lang, hypotheses, features)
    failure_count = sum(frame_ranges is None for frame_ranges in results)
    if failure_count:
        logger.warning("%d segments %s.", failure_count, UNALIGNED_WARNING)
    return [
        split_frames_equally(len(frames), len(words)) if frame_ranges is None else frame_ranges
        for frame_ranges, words, frames in zip(results, hypotheses, features, strict=True)
    ]


def split_frames_equally(frame_count: int, word_count: int) -> Ints:
    """Return (word_count, 2) consecutive frame ranges of equal length, up to rounding."""
    boundaries = np.linspace(0, frame_count, word_count + 1).astype(int)
    return np.column_stack([boundaries[:-1], boundaries[1:]])

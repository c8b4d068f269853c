"""Viterbi alignment in which a filler model competes with the words of a transcript.

The filler is an on-line garbage model: its log-likelihood on a frame is that of the best pdf there,
less a penalty. It needs no training, and it follows the speaker and the channel. The right words
beat it on average, and wrong words do not.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from pyaccent.arrays import Floats, Ints, Mask
from pyaccent.decoder.align import SELF_LOOP_SCALE
from pyaccent.decoder.search import DecoderOptions, LatticeDecoder
from pyaccent.gmm.am_scorer import PackedGmms, ScoringWorkspace, copy_frame_to_lane, score_pdf
from pyaccent.gmm.quantisation import QuantisedRows
from pyaccent.graph.filler_graphs import FillerGrammar, compile_filler_graph
from pyaccent.hmm.alignment import find_phone_starts, find_word_phone_ranges
from pyaccent.hmm.model import AcousticModel
from pyaccent.hmm.transitions import TransitionModel
from pyaccent.jit import kernel
from pyaccent.jit.simd import LANES
from pyaccent.lang.directory import Lang, PronunciationTable
from pyaccent.tree.model import ContextDependency

_MEDIAN_SAMPLE_SIZE = 64  # a frame's median log-likelihood is estimated on about this many pdfs
_SCORING_BLOCK_FRAMES = 512
_SILENCE_MARGIN = 0.3  # a frame is silent if silence is within this many spreads of the best pdf
_MIN_SPREAD = 1e-3  # an untrained model's pdfs are all equal
# For each frame of a word without a pronunciation, which would otherwise absorb any speech.
_UNKNOWN_WORD_FRAME_COST = 0.1


class FillerScores(NamedTuple):
    """The distribution of the pdfs' log-likelihoods on each frame. Each array is (frames,)."""

    best: Floats
    spread: Floats  # `best` minus the median: the unit of all scores
    silence: Floats  # of the best pdf of the optional silence


@dataclass(frozen=True)
class FillerPath:
    """The best path through a filler graph."""

    nodes: Ints  # (words,): the grammar's node of each word
    transition_ids: Ints  # (frames,): 0 where the filler is
    # (frames,): the path's log-likelihood minus the best pdf's, in units of FillerScores.spread.
    frame_scores: Floats
    is_silence: Mask  # (frames,): whether silence is nearly as likely as the best pdf


class PathSegmentation(NamedTuple):
    """The words and phones of a path. Each range is half-open."""

    word_frames: Ints  # (words, 2)
    word_phones: Ints  # (words, 2): indices of phones
    phone_ids: Ints  # (phones,), with the optional silences
    phone_frames: Ints  # (phones, 2)


def segment_path(
    transitions: TransitionModel, lang: Lang, transition_ids: Ints
) -> PathSegmentation:
    """Return the words and phones of `transition_ids`, in which 0 is a frame of the filler."""
    frames = np.flatnonzero(transition_ids)
    starts = find_phone_starts(transitions, transition_ids[frames])
    ends = np.append(starts, len(frames))[1:]
    phone_frames = np.column_stack([frames[starts], frames[ends - 1] + 1])
    phone_ids = transitions.phone[transition_ids[frames[starts]]]
    phone_ranges = find_word_phone_ranges(phone_ids.tolist(), lang.word_positions)
    word_phones = np.array(phone_ranges, int).reshape(-1, 2)
    word_frames = np.column_stack(
        [phone_frames[word_phones[:, 0], 0], phone_frames[word_phones[:, 1] - 1, 1]]
    )
    return PathSegmentation(word_frames, word_phones, phone_ids, phone_frames)


class FillerDecoder:
    """Finds the best path of `grammar` under `model`. It is thread-safe.

    The filler also scores `unknown_phone_ids`, the phones of words without a pronunciation.
    """

    def __init__(
        self,
        model: AcousticModel,
        tree: ContextDependency,
        pronunciations: PronunciationTable,
        unknown_phone_ids: Sequence[int],
        grammar: FillerGrammar,
    ) -> None:
        self._model = model
        transitions = model.transition_model
        self._filler_pdf = len(model.am_gmm)
        is_unknown = np.isin(transitions.phone, unknown_phone_ids)
        costs = transitions.compute_costs(1, SELF_LOOP_SCALE)
        costs[is_unknown & transitions.is_self_loop] = _UNKNOWN_WORD_FRAME_COST
        graph = compile_filler_graph(grammar, pronunciations, tree, transitions, costs)
        label_pdfs = np.where(is_unknown, self._filler_pdf, transitions.pdf)
        self._label_pdfs = np.append(label_pdfs, self._filler_pdf).astype(np.int32)
        self._decoder = LatticeDecoder(graph, transitions, self._label_pdfs)
        self._silence_phone = pronunciations.phones[0]

    def decode(
        self, features: Floats, options: DecoderOptions, filler_penalties: Floats | float
    ) -> FillerPath:
        """Return the best path for `features`, (frames, dim).

        `options.acoustic_scale`, and `filler_penalties` for each frame, are relative to the spread
        of the pdfs' log-likelihoods, so that they suit any acoustic model. On silence the filler
        has no penalty.
        """
        self._model.require_features(features)
        scores = compute_filler_scores(self._model, self._silence_phone, features)
        is_silence = scores.silence > scores.best - _SILENCE_MARGIN * scores.spread
        speech_spreads = scores.spread if is_silence.all() else scores.spread[~is_silence]
        mean_spread = float(speech_spreads.mean())
        filler_costs = -np.maximum(scores.best - filler_penalties * scores.spread, scores.silence)
        options = replace(options, acoustic_scale=options.acoustic_scale / mean_spread)
        result = self._decoder.decode_features(self._model, features, options, 0, filler_costs)
        frame_scores = np.zeros(len(features), np.float32)
        if not result or not result.reached_final:
            transition_ids = np.zeros(len(features), np.int32)
            return FillerPath(np.zeros(0, int), transition_ids, frame_scores, is_silence)
        nodes, labels = result.get_best_path()
        pdf_ids = self._label_pdfs[labels]
        frames = np.flatnonzero(pdf_ids != self._filler_pdf)
        log_likelihoods = self._model.scorer.compute_log_likelihoods(
            features, frames, pdf_ids[frames]
        )
        frame_scores[frames] = (log_likelihoods - scores.best[frames]) / scores.spread[frames]
        transition_ids = np.where(labels == len(self._label_pdfs) - 1, 0, labels)
        return FillerPath(nodes, transition_ids.astype(np.int32), frame_scores, is_silence)


def compute_filler_scores(
    model: AcousticModel, silence_phone: int, features: Floats
) -> FillerScores:
    """Return the filler's scores of `features`, (frames, dim)."""
    transitions = model.transition_model
    silence_pdfs = np.unique(transitions.triples[transitions.triples[:, 0] == silence_phone, 2])
    packed_gmms = model.scorer.packed_gmms
    workspace = ScoringWorkspace.allocate_for(packed_gmms)
    scores = FillerScores(*np.empty((3, len(features)), np.float32))
    for start in range(0, len(features), _SCORING_BLOCK_FRAMES):
        block = slice(start, start + _SCORING_BLOCK_FRAMES)
        frames = model.scorer.quantiser.quantise_frames(features[block])
        frame_count = len(frames.scales)
        log_likelihoods = np.empty((frame_count, packed_gmms.num_pdfs), np.float32)
        _score_all_pdfs(packed_gmms, workspace, frames, frame_count, log_likelihoods)
        sample = np.sort(log_likelihoods[:, :: 1 + packed_gmms.num_pdfs // _MEDIAN_SAMPLE_SIZE])
        medians = sample[:, sample.shape[1] // 2]
        scores.best[block] = log_likelihoods.max(axis=1)
        scores.spread[block] = np.maximum(scores.best[block] - medians, _MIN_SPREAD)
        scores.silence[block] = log_likelihoods[:, silence_pdfs].max(axis=1)
    return scores


@kernel
def _score_all_pdfs(
    packed_gmms: PackedGmms,
    workspace: ScoringWorkspace,
    frames: QuantisedRows,
    frame_count: int,
    log_likelihoods: Floats,
) -> None:
    """Fill `log_likelihoods`, (frames, pdfs), with the score of each pdf on each frame."""
    pdf_count = packed_gmms.num_pdfs
    for start in range(0, frame_count, LANES):
        lane_count = min(LANES, frame_count - start)
        for lane in range(lane_count):
            copy_frame_to_lane(workspace, lane, frames, start + lane, packed_gmms.dim)
        for pdf_id in range(pdf_count):
            score_pdf(packed_gmms, pdf_id, (pdf_id + 1) % pdf_count, workspace)
            for lane in range(lane_count):
                log_likelihoods[(start + lane) * pdf_count + pdf_id] = workspace.results[lane]

"""Alignment of a recording of any length with a transcript that may match it only in part.

1. The recording is decoded with a bigram model of the transcript, and a filler.
2. Runs of recognised words that match the transcript in order are anchors. They give each speaker
   a CMLLR transform, and cut the recording and the transcript into chunks.
3. Each chunk is force-aligned in a graph that may skip words and give frames to the filler.

Each step is linear in time and memory.
"""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from pyaccent.arrays import Array, Floats, Ints, Mask, expand_ranges
from pyaccent.asr.anchors import Chunk, match_words, split_into_chunks
from pyaccent.asr.speaker_adaptation import (
    MAX_ADAPTATION_FRAMES,
    MIN_ADAPTATION_FRAMES,
    convert_alignment_to_posteriors,
    estimate_speaker_transform,
)
from pyaccent.asr.system import GmmHmmSystem
from pyaccent.decoder.filler_search import FillerDecoder, FillerPath, segment_path
from pyaccent.decoder.search import DecoderOptions
from pyaccent.feat.vad import dilate_mask
from pyaccent.frontend.recording_features import RecordingFeatures
from pyaccent.graph.filler_graphs import FillerGrammar, build_bigram_grammar, build_linear_grammar
from pyaccent.hmm.model import AcousticModel
from pyaccent.lang.directory import Lang, PronunciationTable
from pyaccent.runtime.threads import map_threads
from pyaccent.transform.affine_stats import AffineTransformStats
from pyaccent.transform.cmllr import accumulate_cmllr_stats, compute_cmllr_prior_stats

_BLOCK_FRAMES = 6000  # of the first pass, and of adaptation
# A chunk is long only where it has no anchor. These bound the time and the memory of its search.
_MAX_CHUNK_WORDS = 160
_MAX_CHUNK_FRAME_WORD_PAIRS = 2_000_000
_SPLICE_FILLER_PENALTY = -100.0  # a bonus, so that no word spans the frames that are not searched
_SPEECH_MARGIN_FRAMES = 30


@dataclass(frozen=True)
class _PassOptions:
    search: DecoderOptions
    exit_cost: float  # of leaving the transcript for the filler
    filler_penalty: float  # for each frame; see FillerDecoder.decode


_ANCHOR_PASS = _PassOptions(
    DecoderOptions(beam=16, max_active=1000, min_active=20, lattice_beam=0, acoustic_scale=2.0),
    exit_cost=3,
    filler_penalty=0.4,
)
_ALIGNMENT_PASS = _PassOptions(
    # No pruning: the right path may wait in the filler for minutes while wrong ones advance.
    DecoderOptions(beam=1e5, max_active=1 << 30, lattice_beam=0, acoustic_scale=2.0),
    exit_cost=45,
    filler_penalty=0.33,
)


@dataclass(frozen=True)
class PartialAligner:
    """Aligns transcripts whose word ids are those of `pronunciations`."""

    system: GmmHmmSystem
    lang: Lang
    pronunciations: PronunciationTable
    unknown_phone_ids: Sequence[int]  # of the words that have no pronunciation
    threads: int = 1

    def align(self, features: RecordingFeatures, word_ids: Ints, is_speech: Mask) -> FillerPath:
        """Return the path of the whole recording, whose nodes are indices in `word_ids`.

        Away from the anchors and from the frames that `is_speech` marks, the filler has no
        penalty, so that no word gains by stretching over music or a steady sound.
        """
        chunks = [Chunk(slice(0, len(features)), slice(0, len(word_ids)))]
        if len(features) >= MIN_ADAPTATION_FRAMES:
            chunks, anchor_transition_ids = self._find_anchors(features, word_ids)
            transforms = self._estimate_transforms(features, anchor_transition_ids)
            features = replace(features, transforms=transforms)
            is_speech = is_speech | (anchor_transition_ids > 0)
        is_near_speech = dilate_mask(is_speech, _SPEECH_MARGIN_FRAMES)
        penalties = np.float32(_ALIGNMENT_PASS.filler_penalty) * is_near_speech
        align_chunk = functools.partial(self._align_chunk, features, word_ids, penalties)
        return _concatenate_paths(list(map_threads(align_chunk, chunks, self.threads)))

    def _align_chunk(
        self, features: RecordingFeatures, word_ids: Ints, filler_penalties: Floats, chunk: Chunk
    ) -> FillerPath:
        """Return the path of `chunk`. The middle of a very long one is not searched."""
        word_indices = np.r_[_select_edges(chunk.words, _MAX_CHUNK_WORDS)]
        max_frame_count = _MAX_CHUNK_FRAME_WORD_PAIRS // (1 + len(word_indices))
        frame_ranges = _select_edges(chunk.frames, max_frame_count)
        frame_indices = np.r_[frame_ranges]
        penalties = filler_penalties[frame_indices]
        penalties[:-1][np.diff(frame_indices) > 1] = _SPLICE_FILLER_PENALTY
        speakers = {speaker for speaker, _ in features.iter_turns(chunk.frames)}
        is_adapted = not speakers.isdisjoint(features.transforms)
        model = self.system.model if is_adapted else self._speaker_independent_model
        grammar = build_linear_grammar(word_ids[word_indices], _ALIGNMENT_PASS.exit_cost)
        path = self._build_decoder(model, grammar).decode(
            np.concatenate([features.compute_frames(frames) for frames in frame_ranges]),
            _ALIGNMENT_PASS.search,
            penalties,
        )

        def expand_to_chunk(values: Array) -> Array:
            expanded = np.zeros(chunk.frames.stop - chunk.frames.start, values.dtype)
            expanded[frame_indices - chunk.frames.start] = values
            return expanded

        return FillerPath(
            word_indices[path.nodes - 1],
            expand_to_chunk(path.transition_ids),
            expand_to_chunk(path.frame_scores),
            expand_to_chunk(path.is_silence),
        )

    @property
    def _speaker_independent_model(self) -> AcousticModel:
        return self.system.alignment_model or self.system.model

    def _build_decoder(self, model: AcousticModel, grammar: FillerGrammar) -> FillerDecoder:
        return FillerDecoder(
            model, self.system.tree, self.pronunciations, self.unknown_phone_ids, grammar
        )

    def _find_anchors(
        self, features: RecordingFeatures, word_ids: Ints
    ) -> tuple[list[Chunk], Ints]:
        """Return the chunks, and each frame's transition id, which is 0 outside the anchors."""
        model = self._speaker_independent_model
        grammar = build_bigram_grammar(word_ids, _ANCHOR_PASS.exit_cost)
        decoder = self._build_decoder(model, grammar)

        def decode_block(frames: slice) -> FillerPath:
            return decoder.decode(
                features.compute_frames(frames), _ANCHOR_PASS.search, _ANCHOR_PASS.filler_penalty
            )

        blocks = _split_into_blocks(len(features))
        path = _concatenate_paths(list(map_threads(decode_block, blocks, self.threads)))
        word_frames = segment_path(
            model.transition_model, self.lang, path.transition_ids
        ).word_frames
        transcript_indices = match_words(grammar.word_ids[path.nodes], word_ids)
        chunks = split_into_chunks(transcript_indices, word_frames, len(features), len(word_ids))
        starts, ends = word_frames[transcript_indices >= 0].T
        _, anchor_frames = expand_ranges(starts, ends - starts)
        transition_ids = np.zeros_like(path.transition_ids)
        transition_ids[anchor_frames] = path.transition_ids[anchor_frames]
        return chunks, transition_ids

    def _estimate_transforms(
        self, features: RecordingFeatures, transition_ids: Ints
    ) -> dict[int, Floats]:
        """Return a CMLLR transform for each speaker who has enough aligned frames."""
        model = self.system.model
        turns = [
            turn
            for block in _split_into_blocks(len(features))
            for turn in features.iter_turns(block)
        ]
        frame_counts: Counter[int] = Counter()
        for speaker, frames in turns:
            frame_counts[speaker] += int(np.count_nonzero(transition_ids[frames]))
        stats_by_speaker: dict[int, AffineTransformStats] = {}
        for speaker, frames in turns:
            frame_indices, pdf_ids, weights = convert_alignment_to_posteriors(
                model.transition_model, self.lang.silence_phone_ids, transition_ids[frames]
            )
            if not len(frame_indices):
                continue
            sample = slice(None, None, 1 + frame_counts[speaker] // MAX_ADAPTATION_FRAMES)
            posteriors = frame_indices[sample], pdf_ids[sample], weights[sample]
            stats = accumulate_cmllr_stats(
                model.scorer, features.compute_frames(frames), posteriors
            )
            if speaker in stats_by_speaker:
                stats += stats_by_speaker[speaker]
            stats_by_speaker[speaker] = stats
        prior_stats = compute_cmllr_prior_stats(model.am_gmm.gaussians)
        return {
            speaker: estimate_speaker_transform(stats, prior_stats, None)
            for speaker, stats in stats_by_speaker.items()
            if stats.occupancy >= MIN_ADAPTATION_FRAMES
        }


def _select_edges(indices: slice, max_count: int) -> tuple[slice, ...]:
    """Return `indices` whole, or else its first and last `max_count` / 2."""
    if indices.stop - indices.start <= max_count:
        return (indices,)
    edge_count = max_count // 2
    return (
        slice(indices.start, indices.start + edge_count),
        slice(indices.stop - edge_count, indices.stop),
    )


def _split_into_blocks(frame_count: int) -> list[slice]:
    return [slice(start, start + _BLOCK_FRAMES) for start in range(0, frame_count, _BLOCK_FRAMES)]


def _concatenate_paths(paths: Sequence[FillerPath]) -> FillerPath:
    return FillerPath(
        np.concatenate([path.nodes for path in paths]),
        np.concatenate([path.transition_ids for path in paths]),
        np.concatenate([path.frame_scores for path in paths]),
        np.concatenate([path.is_silence for path in paths]),
    )

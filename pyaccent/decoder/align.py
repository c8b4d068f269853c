"""Forced alignment: decoding with the training graph of a known transcript."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pyaccent.arrays import Floats, Ints
from pyaccent.decoder.search import Alignment, DecoderOptions, LatticeDecoder
from pyaccent.graph.training_graphs import compile_training_graphs
from pyaccent.hmm.model import AcousticModel
from pyaccent.lang.directory import PronunciationTable
from pyaccent.tree.model import ContextDependency

SELF_LOOP_SCALE = 0.1

_DECODER_OPTIONS = DecoderOptions(min_active=20, lattice_beam=0, acoustic_scale=0.1)
_OPTIONS_BY_ATTEMPT = [replace(_DECODER_OPTIONS, beam=beam) for beam in (10, 40, 400)]


class ForcedAligner:
    """Aligns features with any of `transcripts` (word ids), whose graphs are compiled once."""

    def __init__(
        self,
        model: AcousticModel,
        tree: ContextDependency,
        pronunciations: PronunciationTable,
        transcripts: Sequence[Ints],
    ) -> None:
        self._model = model
        transitions = model.transition_model
        transition_costs = transitions.compute_costs(1, SELF_LOOP_SCALE)
        graphs = compile_training_graphs(
            transcripts, pronunciations, tree, transitions, transition_costs
        )
        self._decoder = LatticeDecoder(graphs, transitions)

    def find_alignment(self, transcript_index: int, features: Floats) -> Alignment | None:
        """Align (num_frames, dim) `features`. Return None if no beam reaches a final state."""
        for options in _OPTIONS_BY_ATTEMPT:
            alignment = self._decoder.find_best_alignment(
                self._model, features, options, transcript_index
            )
            if alignment and alignment.reached_final:
                return alignment
        return None

    def align_transcript(self, transcript_index: int, features: Floats) -> Ints:
        """Return each frame's transition id, or all zeros if alignment fails."""
        alignment = self.find_alignment(transcript_index, features)
        return alignment.transition_ids if alignment else np.zeros(len(features), np.int32)

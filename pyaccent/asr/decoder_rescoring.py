"""Second-pass lattice rescoring with Whisper's attention decoder."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pyaccent.arrays import Floats, Ints
from pyaccent.frontend.encoding import get_window_boundaries
from pyaccent.lang.directory import Lang
from pyaccent.lattice.combine import concatenate_lattices
from pyaccent.lattice.model import Lattice
from pyaccent.lattice.paths import compute_arc_posteriors, find_best_path
from pyaccent.lattice.token_search import TokenSearchOptions, rescore_by_token_search
from pyaccent.neural.whisper_scorer import PrefixScorer, StoredDecoder

# A cut this many encoder frames from a window boundary costs as much as a posterior of 1 gains.
_CUT_DISTANCE_FRAMES = 50


class DecoderRescorer:
    """Rescores word lattices with Whisper's decoder. It is thread-safe."""

    def __init__(
        self, decoder_dir: Path, encoder_dir: Path, lang: Lang, options: TokenSearchOptions
    ) -> None:
        self._decoder = StoredDecoder(decoder_dir)
        self._decoder.require_encoder(encoder_dir)
        self._options = options
        self._word_texts = []  # by word id; empty for markers such as <unk>
        for word_id in range(len(lang.words)):
            parts = (lang.words[part] for part in lang.split_compound(word_id))
            self._word_texts.append(" ".join(text for text in parts if text[:1].isalnum()))

    def __call__(self, lattice: Lattice, layers: Floats) -> Lattice:
        """Return the best paths of `lattice`, with the decoder's costs added to the graph costs.

        `layers` is (encoder frames, dim), and its last columns are the encoder's output. Long audio
        is encoded in windows, so the lattice is cut and rescored in the same windows.
        """
        if not lattice.num_arcs:
            return lattice
        state_times = lattice.compute_state_times()
        state_frames = state_times * len(layers) // state_times[-1]
        cut_states = self._find_cut_states(lattice, state_frames, len(layers))
        rescored_parts = []
        for start, end in itertools.pairwise(cut_states):
            hidden = layers[state_frames[start] : state_frames[end], -self._decoder.network.width :]
            scorer = PrefixScorer(self._decoder, np.ascontiguousarray(hidden, np.float32))
            part = lattice.extract_sublattice(start, end)
            rescored_parts.append(
                rescore_by_token_search(part, self._word_texts, scorer, self._options)
            )
        return concatenate_lattices(rescored_parts)

    def _find_cut_states(
        self, lattice: Lattice, state_frames: Ints, frame_count: int
    ) -> Sequence[int]:
        """Return the start state, a best-path state for each window boundary, and the final state.

        States near the boundary and with a high posterior are preferred, since a cut removes the
        paths that bypass it. `state_frames` is each state's time, in encoder frames.
        """
        costs = lattice.compute_arc_costs(self._options.acoustic_scale)
        states = lattice.target[find_best_path(lattice, costs)]
        states = states[(state_frames[states] > 0) & (state_frames[states] < frame_count)]
        arc_occupancy, _ = compute_arc_posteriors(lattice, costs)
        state_posteriors = np.bincount(lattice.target, arc_occupancy)[states]
        boundaries = get_window_boundaries(frame_count)[1:-1] if len(states) else []
        cut_states = set()
        for boundary in boundaries:
            distances = abs(state_frames[states] - boundary) / _CUT_DISTANCE_FRAMES
            cut_states.add(int(states[np.argmin(distances - state_posteriors)]))
        return [0, *sorted(cut_states), lattice.num_states - 1]

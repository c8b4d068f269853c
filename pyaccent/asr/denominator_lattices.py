"""Denominator lattices for MMI training: unigram decoding, with the reference path added."""

from __future__ import annotations

import functools
from typing import Annotated

import numpy as np

from pyaccent.arrays import Floats, Ints
from pyaccent.asr.shards import TrainingSet, TrainingShard
from pyaccent.asr.system import GmmHmmSystem
from pyaccent.decoder.align import ForcedAligner
from pyaccent.decoder.search import Alignment, DecoderOptions, LatticeDecoder
from pyaccent.fst.model import Arcs, Fst
from pyaccent.io.tables import encode_gzipped_record
from pyaccent.lang.directory import PronunciationTable
from pyaccent.lattice.files import encode_lattice
from pyaccent.lattice.model import Lattice
from pyaccent.lattice.paths import find_path_with_words

AcousticScale = Annotated[float, "scale on log-likelihoods; a larger one gives fewer competitors"]


def estimate_unigram_costs(training_set: TrainingSet) -> Floats:
    """Return -log P(word) in the transcripts, by word id. Word 0 is the end of the sentence.

    A word that does not occur has an infinite cost.
    """
    counts = np.zeros(len(training_set.lang.words))
    for shard in training_set.shards:
        counts += np.bincount(np.concatenate(shard.word_ids), minlength=len(counts))
        counts[0] += len(shard.word_ids)
    with np.errstate(divide="ignore"):
        return -np.log(counts / counts.sum()).astype(np.float32)


def build_unigram_grammar(word_costs: Floats) -> Fst:
    """Return a one-state G with a loop for each finite cost. `word_costs[0]` is the final cost."""
    word_ids = np.flatnonzero(np.isfinite(word_costs))[1:]
    arcs = Arcs.from_columns(0, 0, word_ids, word_ids, word_costs[word_ids])
    return Fst(np.array([0]), word_costs[:1], arcs)


def generate_denominator_lattices(
    system: GmmHmmSystem,
    decoder: LatticeDecoder,
    decoder_options: DecoderOptions,
    pronunciations: PronunciationTable,
    word_costs: Floats,
    shard: TrainingShard,
) -> bytes:
    """Decode `shard`, and return its word lattices as gzipped archive records.

    Where a lattice does not contain the transcript, its forced alignment is added as a path.
    """

    @functools.cache  # compiled only if a lattice needs it
    def get_aligner() -> ForcedAligner:
        return ForcedAligner(system.model, system.tree, pronunciations, shard.word_ids)

    features = shard.load_features()
    records = []
    for index, frames in enumerate(shard.get_utterance_slices()):
        result = decoder.decode_features(system.model, features[frames], decoder_options)
        if not result:
            continue
        lattice = result.determinise_lattice()
        word_ids = shard.word_ids[index]
        if find_path_with_words(lattice, word_ids) is None:
            reference = get_aligner().find_alignment(index, features[frames])
            if reference:
                lattice = _add_reference_path(lattice, reference, word_ids, word_costs)
        records.append(encode_gzipped_record(shard.utterance_ids[index], encode_lattice(lattice)))
    return b"".join(records)


def _add_reference_path(
    lattice: Lattice, reference: Alignment, word_ids: Ints, word_costs: Floats
) -> Lattice:
    """Return `lattice` with the forced alignment `reference` added.

    The new path has an arc for each word, with only its unigram cost, and then an epsilon arc with
    all the transition ids and the remaining costs.
    """
    alignment = reference.transition_ids
    new_states = lattice.num_states + np.arange(len(word_ids))
    final_state = lattice.num_states - 1
    zeros = np.zeros_like(word_ids)

    sources = np.r_[lattice.source, 0, new_states]
    targets = np.r_[lattice.target, new_states, final_state]
    labels = np.r_[lattice.word, word_ids, 0]
    last_graph_cost = word_costs[0] + reference.graph_cost
    graph_costs = np.r_[lattice.graph_cost, word_costs[word_ids], last_graph_cost]
    acoustic_costs = np.r_[lattice.acoustic_cost, zeros, reference.acoustic_cost]
    transition_ids = np.r_[lattice.transition_ids, alignment]
    string_offsets = np.r_[lattice.string_offsets[:-1], zeros, len(lattice.transition_ids)]
    string_lengths = np.r_[lattice.string_lengths, zeros, len(alignment)]
    return Lattice.from_arcs(
        (sources, targets),
        labels,
        (graph_costs, acoustic_costs),
        (transition_ids, string_offsets, string_lengths),
        0,
        final_state,
    )

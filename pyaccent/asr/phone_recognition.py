"""Phone recognition with a phone loop, unconstrained by a lexicon or a language model."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from pyaccent.arrays import Floats, Ints
from pyaccent.asr.system import GmmHmmSystem
from pyaccent.decoder.align import SELF_LOOP_SCALE
from pyaccent.decoder.search import DecoderOptions, LatticeDecoder
from pyaccent.fst.model import Arcs, Fst
from pyaccent.hmm.alignment import get_phone_sequence
from pyaccent.hmm.model import AcousticModel
from pyaccent.lang.directory import PronunciationTable

_DECODER_OPTIONS = DecoderOptions(
    beam=9, max_active=600, min_active=20, lattice_beam=0, acoustic_scale=0.2
)
_PHONE_INSERTION_COST = 1.5
_SILENCE_PROBABILITY = 0.1
_POSITION_SUFFIXES = ("_B", "_E", "_I", "_S")


def get_base_phone_name(phone: str) -> str:
    """Return `phone` without its stress digit and word-position suffix: AH0_B gives AH."""
    return re.sub(r"(?<=\D)[0-9]?(_[BEIS])?$", "", phone, count=1)


def get_phone_names(system: GmmHmmSystem) -> dict[int, str]:
    """Return the name of each phone that has an HMM, by phone id."""
    symbols = (line.split() for line in system.phone_table.splitlines() if line.strip())
    topology = system.model.transition_model.topology
    return {int(phone_id): name for name, phone_id in symbols if int(phone_id) in topology}


def compile_phone_loop(system: GmmHmmSystem, scratch_dir: Path) -> Fst:
    """Return an HCLG in which any phone may follow any other, and words are phone ids.

    Each phone appears once: without a position suffix if it has such a form, or else as _I.
    As in Kaldi's lang directories, the first phone is silence.
    """
    from pyaccent.graph.hclg import compile_hclg
    from pyaccent.lang.transducers import build_lexicon_fst

    names = get_phone_names(system)
    silence_id, *phone_ids = (
        phone_id
        for phone_id, name in sorted(names.items())
        if not name.endswith(_POSITION_SUFFIXES)
        or (name.endswith("_I") and name.removesuffix("_I") not in names.values())
    )
    entries = [(0, _SILENCE_PROBABILITY, [silence_id])]
    entries += [(phone_id, 1.0, [phone_id]) for phone_id in phone_ids]
    lexicon = build_lexicon_fst(PronunciationTable.from_entries(entries))
    arcs = Arcs.from_columns(0, 0, phone_ids, phone_ids, _PHONE_INSERTION_COST)
    grammar = Fst(np.array([0]), np.zeros(1, "f4"), arcs)
    return compile_hclg(
        lexicon, grammar, system.tree, system.model.transition_model, SELF_LOOP_SCALE, scratch_dir
    )


def decode_phones(decoder: LatticeDecoder, model: AcousticModel, features: Floats) -> Ints:
    """Return the phone ids on the best path for (num_frames, dim) `features`, or none on failure.

    `decoder` has the graph of `compile_phone_loop`.
    """
    alignment = decoder.find_best_alignment(model, features, _DECODER_OPTIONS)
    transition_ids = alignment.transition_ids if alignment else np.zeros(0, np.int32)
    return get_phone_sequence(model.transition_model, transition_ids)

"""Merging the equivalent states of an FST, as Kaldi's fstminimizeencoded does.

This is Moore's partition refinement, in which a 64-bit signature identifies each state's class.
In decoding graphs, paths of a few dozen arcs distinguish all states, and it is several times as
fast as OpenFst.
"""

from __future__ import annotations

from typing import cast

import numpy as np

from pyaccent.arrays import Floats, Ints
from pyaccent.fst.model import Fst
from pyaccent.jit.containers import hash_key

_QUANTA_PER_UNIT_COST = 1024  # costs that round to the same quantum are equal
_MAX_ITERATIONS = 300


def minimise_encoded(fst: Fst) -> Fst:
    """Return `fst` with equivalent states merged, without pushing weights or labels.

    If the refinement does not converge in `_MAX_ITERATIONS`, return `fst` unchanged.
    """
    arcs = fst.arcs
    arc_hashes = _hash_keys(_quantise_costs(arcs.cost))
    arc_hashes = _hash_keys(arc_hashes + arcs.ilabel)
    arc_hashes = _hash_keys(arc_hashes + arcs.olabel)
    signatures = _hash_keys(_quantise_costs(fst.final_costs))
    previous_num_classes = 0
    for _ in range(_MAX_ITERATIONS):
        np.add.at(signatures, arcs.source, _hash_keys(arc_hashes + signatures[arcs.target]))
        signatures = _hash_keys(signatures)
        num_classes = np.count_nonzero(np.diff(np.sort(signatures))) + 1
        if num_classes == previous_num_classes:
            return _merge_states(fst, signatures)
        previous_num_classes = int(num_classes)
    return fst


def _merge_states(fst: Fst, signatures: Ints) -> Fst:
    """Replace each state by the first that has its signature."""
    _, first_states, class_ids = np.unique(signatures, return_index=True, return_inverse=True)
    representatives = first_states[class_ids].astype(np.int32)
    arcs = fst.arcs.take(representatives[fst.arcs.source] == fst.arcs.source)
    arcs = arcs._replace(target=representatives[arcs.target])
    return Fst(representatives[fst.start_states], fst.final_costs, arcs).remove_unentered_states()


def _quantise_costs(costs: Floats) -> Ints:
    return np.rint(np.minimum(costs, 1e12) * _QUANTA_PER_UNIT_COST).astype(np.int64)


def _hash_keys(keys: Ints) -> Ints:
    # Add 1 because 0, the commonest label and cost, hashes to 0.
    return np.asarray(hash_key(cast(int, keys + 1)))

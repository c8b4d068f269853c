"""The decoding graph HCLG, built as Kaldi's mkgraph.sh builds it (Mohri, Pereira, Riley, 2002)."""

from __future__ import annotations

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import kaldifst
import numpy as np

from pyaccent.arrays import Ints
from pyaccent.errors import PyaccentError
from pyaccent.fst.files import encode_vector_fst
from pyaccent.fst.minimise import minimise_encoded
from pyaccent.fst.model import Fst, read_fst
from pyaccent.graph.context import add_context
from pyaccent.graph.hmms import add_self_loops, bypass_epsilons, expand_hmms
from pyaccent.hmm.transitions import TransitionModel
from pyaccent.io.tables import read_file
from pyaccent.tree.model import ContextDependency


def compile_hclg(
    lexicon: Fst,
    grammar: Fst,
    tree: ContextDependency,
    transitions: TransitionModel,
    self_loop_scale: float,
    scratch_directory: Path,
) -> Fst:
    """Return HCLG, which maps transition ids to word ids.

    `lexicon` is L_disambig.fst: its input labels that have no HMM are disambiguation symbols.
    Temporary files are written under `scratch_directory`.
    """
    num_ids = len(transitions)
    with tempfile.TemporaryDirectory(dir=scratch_directory) as directory:
        path = Path(directory, "fst")
        fst = _determinise_and_minimise(
            kaldifst.compose(_to_kaldifst(lexicon, path, "olabel"), _to_kaldifst(grammar, path)),
            path,
        )

        # add_context and expand_hmms expect disambiguation symbols to be negative.
        labels = fst.arcs.ilabel
        is_phone = np.isin(labels, [*transitions.topology])
        fst = _replace_ilabels(fst, np.where(is_phone, labels, -labels))
        fst = expand_hmms(
            *add_context(fst, tree.context_width, tree.central_position), tree, transitions
        )

        # OpenFst takes no negative labels, so map them above the transition ids.
        labels = fst.arcs.ilabel.astype(np.int64)
        fst = _replace_ilabels(fst, np.where(labels < 0, num_ids + labels % (1 << 24), labels))
        fst = _determinise_and_minimise(_to_kaldifst(fst, path), path)

    # Replace the disambiguation symbols by epsilon.
    fst = _replace_ilabels(fst, fst.arcs.ilabel * (fst.arcs.ilabel < num_ids))
    return add_self_loops(
        bypass_epsilons(fst), transitions, transitions.compute_costs(1, self_loop_scale)
    )


def _replace_ilabels(fst: Fst, ilabels: Ints) -> Fst:
    return replace(fst, arcs=fst.arcs._replace(ilabel=ilabels.astype(np.int32)))


def _to_kaldifst(fst: Fst, temporary_path: Path, sort_by: str = "ilabel") -> Any:
    """Convert `fst` through a file, since kaldifst's Python API adds only one arc per call."""
    temporary_path.write_bytes(encode_vector_fst(fst.to_stored_fst(sort_by)))
    return kaldifst.StdVectorFst.read(str(temporary_path))


def _determinise_and_minimise(vector_fst: Any, temporary_path: Path) -> Fst:
    """Apply fstdeterminizestar and fstminimizeencoded. `vector_fst` is emptied to free memory."""
    if not vector_fst.num_states:
        raise PyaccentError(
            "the composition of L_disambig.fst and G.fst is empty. Rerun steps/prepare_lang.sh."
        )
    kaldifst.determinize_star(vector_fst, use_log=True)
    if vector_fst.write(str(temporary_path)) is False:
        raise PyaccentError(f"cannot write {temporary_path}. Free some space on its file system.")
    vector_fst.delete_states()
    return minimise_encoded(read_file(temporary_path, read_fst))

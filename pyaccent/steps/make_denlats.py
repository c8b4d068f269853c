"""The step that generates denominator lattices for MMI training."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from pyaccent.asr.archives import LATTICE_ARCHIVE, write_job_archive
from pyaccent.asr.denominator_lattices import (
    AcousticScale,
    build_unigram_grammar,
    estimate_unigram_costs,
    generate_denominator_lattices,
)
from pyaccent.asr.graph_dir import compile_system_graph
from pyaccent.asr.shards import TrainingSet
from pyaccent.asr.system import GmmHmmSystem
from pyaccent.decoder.search import DecoderOptions, LatticeDecoder
from pyaccent.options import require_between
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step


@dataclass(frozen=True)
class DenominatorOptions:
    beam: Annotated[float, "decoding beam"] = 13.0
    max_active: Annotated[int, "maximum number of active states per frame"] = 2000
    lattice_beam: Annotated[float, "lattice pruning beam"] = 7.0
    lattice_density: Annotated[float, "maximum number of lattice arcs per frame"] = 5.0
    acoustic_scale: AcousticScale = 0.1

    def __post_init__(self) -> None:
        require_between(self, 1, 1e6, "beam", "max_active", "lattice_beam", "lattice_density")
        require_between(self, 0, 1e3, "acoustic_scale", exclusive_minimum=True)


@step
def make_denlats(
    data_dir: Annotated[Path, "data directory with features and transcripts"],
    lang_dir: Annotated[Path, "lang directory, from steps/prepare_lang.sh"],
    model_dir: Annotated[Path, "model directory with alignments of <data-dir>"],
    out_dir: Annotated[Path, "output directory, for the lattices"],
    options: DenominatorOptions,
    jobs: Jobs = Jobs(),
) -> None:
    """Decode training data with a unigram model of its transcripts, for steps/train_mmi.sh.

    The reference transcript is added to each lattice that does not contain it.
    """
    system = GmmHmmSystem.read(model_dir)
    with TrainingSet.open_aligned(
        data_dir, lang_dir, system, model_dir, out_dir, jobs
    ) as training_set:
        word_costs = estimate_unigram_costs(training_set)
        grammar = build_unigram_grammar(word_costs)
        decoder = LatticeDecoder(
            compile_system_graph(lang_dir, grammar, system, out_dir), system.model.transition_model
        )
        records = training_set.map_shards(
            "Decoding",
            generate_denominator_lattices,
            system,
            decoder,
            DecoderOptions(**vars(options)),
            training_set.lang.pronunciations,
            word_costs,
        )
        write_job_archive(out_dir, LATTICE_ARCHIVE, records)

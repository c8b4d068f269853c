"""Measure the WER of accent-adapted acoustic models against the unadapted model."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pyaccent.asr.lattice_generation import generate_lattices, require_matching_graph
from pyaccent.asr.recogniser import Recogniser, RecognitionOptions
from pyaccent.asr.speech_data import SpeechData
from pyaccent.asr.system import GmmHmmSystem
from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.io.text import read_text, read_tsv
from pyaccent.lang.text import get_transcripts
from pyaccent.log import logger
from pyaccent.report.recognition import write_recognition_results
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step
from pyaccent.steps.score_lattices import score_lattices


@step
def decode_by_accent(
    graph_dir: Annotated[Path, "decoding graph, from steps/make_graph.sh"],
    data_dir: Annotated[Path, "test data directory, with features and transcripts"],
    model_dir: Annotated[Path, "accent-adapted models, from steps/train_map.sh --by accent"],
    out_dir: Annotated[Path, "output directory for lattices, scores and WER tables"],
    options: RecognitionOptions,
    jobs: Jobs = Jobs(),
    *,
    dev: Annotated[Path | None, "data directory on which to tune the scoring weights"] = None,
) -> None:
    """Decode each speaker with their accent's model and with the unadapted one, and score both.

    wer.tsv has the WER by accent, and wer_details.tsv the p-value of the difference. A speaker
    without an accent label gets the model with the highest likelihood. A speaker whose accent has
    no model gets the unadapted model. Without --dev, both systems use the scoring weights that are
    best for the unadapted system on the test data, so that tuning cannot inflate the gain.
    """
    adapted_system = GmmHmmSystem.read(model_dir)
    if not any(group.accent for group in adapted_system.variants):
        raise PyaccentError(
            f"{model_dir} has no accent models. Make them with: steps/train_map.sh --by accent"
        )
    require_matching_graph(graph_dir, adapted_system, model_dir)
    data_dirs = {"dev": dev, "test": data_dir}
    data_sets = {name: SpeechData.open(path) for name, path in data_dirs.items() if path}
    for data_set in data_sets.values():  # fail before decoding, which is slow
        adapted_system.require_features(data_set.features)
        get_transcripts(data_set.data)
    test_accents = {group.accent for group in data_sets["test"].get_speaker_groups().values()}
    accents_without_model = sorted(
        accent for accent in test_accents if accent and not adapted_system.find_accent_label(accent)
    )
    if accents_without_model:
        logger.warning(
            "%s has no model for %s.", model_dir, format_truncated_list(accents_without_model)
        )

    systems = {"unadapted": replace(adapted_system, variants={}), "adapted": adapted_system}
    for system_name, system in systems.items():
        recogniser = Recogniser(system, graph_dir, options)
        system_dir = out_dir / system_name
        for set_name, data_set in data_sets.items():
            logger.info("Decoding %s with the %s system.", data_set.data.path, system_name)
            lattice_dir = system_dir / f"decode_{set_name}"
            lattice_dir.mkdir(parents=True)
            generate_lattices(recogniser, data_set, lattice_dir, jobs)
            weights_dir = None  # tune the scoring weights on this set
            if dev and set_name == "test":
                weights_dir = system_dir / "score_dev"
            elif not dev and system_name == "adapted":
                weights_dir = out_dir / "unadapted" / "score_test"
            score_dir = system_dir / f"score_{set_name}"
            score_lattices(
                data_set.data.path, graph_dir, [lattice_dir], score_dir, jobs, tuned=weights_dir
            )

    write_recognition_results([out_dir / system_name for system_name in systems], out_dir)
    p_value = read_tsv(out_dir / "wer_details.tsv")[-1]["p_value"]
    significance = f"p = {p_value}" if float(p_value) else "p < 0.0001"
    logger.info("%sThe difference has %s.", read_text(out_dir / "wer.tsv"), significance)
    if not dev:
        logger.info("The weights were tuned on %s itself. Pass --dev for held-out rates.", data_dir)

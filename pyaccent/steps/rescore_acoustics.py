"""The step that rescores lattices with another acoustic model."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pyaccent.asr.acoustic_rescoring import (
    replace_acoustic_costs,
    require_matching_lattice,
    select_group_on_best_paths,
)
from pyaccent.asr.archives import read_transforms
from pyaccent.asr.lattice_generation import (
    get_model_labels,
    read_lattices,
    require_accent_model,
    require_matching_graph,
    write_rescored_lattices,
)
from pyaccent.asr.recogniser import list_candidate_models
from pyaccent.asr.speech_data import SpeechData
from pyaccent.asr.system import GmmHmmSystem, SpeakerGroup
from pyaccent.data.ids import unescape_id
from pyaccent.errors import PyaccentError, add_error_context
from pyaccent.io.text import write_text_table
from pyaccent.lang.directory import Lang
from pyaccent.lattice.model import Lattice
from pyaccent.runtime.step import step
from pyaccent.transform.affine import apply_transform


@step
def rescore_acoustics(
    graph_dir: Annotated[Path, "graph directory that was decoded with"],
    data_dir: Annotated[Path, "data directory with features"],
    model_dir: Annotated[Path, "model directory, with the same tree as the decode's"],
    decode_dir: Annotated[Path, "decode directory, from steps/decode_data.sh"],
    out_dir: Annotated[Path, "output decode directory"],
    *,
    accent: Annotated[str, "rescore every speaker with this accent's model"] = "",
    acoustic_scale: Annotated[float, "scale on log-likelihoods, to select a model"] = 1 / 12,
) -> None:
    """Replace lattices' acoustic scores by those of another model, which is faster than decoding.

    Speakers get their models as in steps/decode_data.sh, and keep their CMLLR transforms. With a
    speaker-adaptive system, the lattices of a speaker who has no transform are copied.
    """
    system = GmmHmmSystem.read(model_dir)
    speech_data = SpeechData.open(data_dir)
    system.require_features(speech_data.features)
    require_matching_graph(graph_dir, system, model_dir)
    require_accent_model(system, unescape_id(accent), model_dir)
    lang = Lang(graph_dir)
    labels = get_model_labels(system, speech_data, unescape_id(accent))
    transforms = read_transforms(decode_dir) if system.alignment_model else {}
    utterances = {utterance.key: utterance for utterance in speech_data.features.utterances}
    spk2variant = dict.fromkeys(labels, SpeakerGroup())

    def get_speaker(record: tuple[str, Lattice]) -> str:
        key, lattice = record
        with add_error_context(f"{decode_dir}: {key}"):
            if key not in utterances:
                raise PyaccentError(f"it is not in {data_dir}. Pass the data that was decoded.")
            frame_count = utterances[key].frame_count
            require_matching_lattice(lattice, system.model.transition_model, frame_count)
        return utterances[key].speaker

    def rescore_speakers() -> Iterator[tuple[str, Lattice]]:
        for speaker, records in itertools.groupby(read_lattices(decode_dir, lang), get_speaker):
            if system.alignment_model and speaker not in transforms:
                yield from records
                continue
            keys, lattices = zip(*records, strict=True)
            features = replace(speech_data.features, utterances=[utterances[key] for key in keys])
            matrices = [
                apply_transform(matrix, transforms.get(speaker))
                for matrix in system.feature_pipeline.apply_to_utterances(
                    features, speech_data.get_cmvn_locations(features)
                )
            ]
            candidates = list_candidate_models(system, labels[speaker])
            group = select_group_on_best_paths(
                candidates, lattices, matrices, lang.silence_phone_ids, acoustic_scale
            )
            spk2variant[speaker] = group
            for key, lattice, matrix in zip(keys, lattices, matrices, strict=True):
                yield key, replace_acoustic_costs(lattice, matrix, candidates[group])

    write_rescored_lattices(rescore_speakers(), decode_dir, out_dir)
    if system.variants:
        write_text_table(out_dir / "spk2variant", spk2variant)

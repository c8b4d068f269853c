"""The step that generates lattices for a data directory."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pyaccent.asr.archives import read_transforms
from pyaccent.asr.lattice_generation import (
    generate_lattices,
    require_accent_model,
    require_matching_graph,
)
from pyaccent.asr.recogniser import Recogniser, RecognitionOptions
from pyaccent.asr.speech_data import SpeechData
from pyaccent.asr.system import GmmHmmSystem
from pyaccent.data.ids import unescape_id
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step


@step
def decode_data(
    graph_dir: Annotated[Path, "graph directory, from steps/make_graph.sh"],
    data_dir: Annotated[Path, "data directory with features"],
    model_dir: Annotated[Path, "model directory"],
    out_dir: Annotated[Path, "output decode directory"],
    options: RecognitionOptions,
    jobs: Jobs = Jobs(),
    *,
    accent: Annotated[str, "decode every speaker with this accent's model"] = "",
    transforms: Annotated[Path | None, "decode directory to take CMLLR transforms from"] = None,
) -> None:
    """Generate a word lattice for each utterance, with unsupervised speaker adaptation.

    If the system has gender- or accent-dependent models, a speaker gets the one that spk2gender
    and utt2lang name, or else the one with the highest likelihood. The accent also selects among
    the graphs of steps/make_accent_graphs.sh. A label without a model gets the pooled model.
    """
    system = GmmHmmSystem.read(model_dir)
    speech_data = SpeechData.open(data_dir)
    require_matching_graph(graph_dir, system, model_dir)
    require_accent_model(system, unescape_id(accent), model_dir)
    speaker_transforms = read_transforms(transforms) if transforms else {}
    recogniser = Recogniser(system, graph_dir, options)
    generate_lattices(
        recogniser, speech_data, out_dir, jobs, unescape_id(accent), speaker_transforms
    )

"""The step that measures an exported recogniser's WER from audio."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pyaccent.asr.lattice_scoring import Hypothesis
from pyaccent.asr.score_dir import write_word_errors
from pyaccent.data.validation import read_data_dir
from pyaccent.inference.recogniser import AsrModel
from pyaccent.io.text import write_json, write_text_table
from pyaccent.lang.references import read_references
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step


@step
def score_asr_model(
    model_dir: Annotated[Path, "exported recogniser, from steps/export_asr_model.sh"],
    data_dir: Annotated[Path, "data directory with audio and transcripts"],
    out_dir: Annotated[Path, "output scoring directory"],
    jobs: Jobs = Jobs(),
) -> None:
    """Transcribe each utterance as a separate recording, and count the word errors.

    The model gets no speaker, gender or accent labels, so this is its WER on single files.
    """
    data = read_data_dir(data_dir)
    references = read_references(data)
    model = AsrModel.read(model_dir)
    hypotheses = {}
    for result in model.transcribe_batch([data_dir], speakers=[None], threads=jobs.nj):
        if result.error:
            raise result.error
        words = [word.text for transcript in result.channels for word in transcript.words]
        hypotheses[result.recording] = Hypothesis(tuple(words))
    write_text_table(out_dir / "hyp", {key: " ".join(hypotheses[key].words) for key in references})
    errors = {key: hypotheses[key].count_errors(reference) for key, reference in references.items()}
    write_word_errors(data, errors, out_dir)
    if "corpus" in data.metadata:
        write_json(out_dir / "corpus.json", data.metadata["corpus"])

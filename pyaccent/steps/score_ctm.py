"""Score a CTM file against a data directory's segments and transcripts."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pyaccent.asr.score_dir import write_word_errors
from pyaccent.corpora.nist import assign_ctm_tokens, write_stm
from pyaccent.data.validation import read_data_dir
from pyaccent.io.text import write_json
from pyaccent.lang.references import normalise_scoring_tokens, read_references
from pyaccent.metrics.sclite import count_sclite_errors
from pyaccent.metrics.wer import WordErrors
from pyaccent.runtime.step import step


@step
def score_ctm(
    data_dir: Annotated[Path, "reference data directory, with segments and text"],
    ctm_dir: Annotated[Path, "directory with the hypotheses in a file named ctm"],
    out_dir: Annotated[Path, "output score directory"],
) -> None:
    """Count the errors of timed words against a data directory's segments, as `sclite -D` does.

    A word belongs to the first segment that ends after its midpoint. The reference is written to
    `stm`.
    """
    data = read_data_dir(data_dir)
    speech_tokens, nonspeech_tokens = assign_ctm_tokens(data, ctm_dir / "ctm")
    errors = {
        utterance_id: count_sclite_errors(
            reference, normalise_scoring_tokens(speech_tokens.get(utterance_id, []))
        )
        for utterance_id, reference in read_references(data).items()
    }
    for utterance_id in nonspeech_tokens.keys() & errors.keys():
        nonspeech_errors = count_sclite_errors(
            [], normalise_scoring_tokens(nonspeech_tokens[utterance_id])
        )
        errors[utterance_id] += WordErrors(insertions=nonspeech_errors.insertions)
    write_word_errors(data, errors, out_dir)
    write_stm(data, out_dir / "stm")
    if "corpus" in data.metadata:
        write_json(out_dir / "corpus.json", data.metadata["corpus"])

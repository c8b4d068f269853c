"""The step that decodes hypotheses from lattices and counts their word errors."""

from __future__ import annotations

import shutil
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

from pyaccent.asr.lattice_generation import DECODING_PROBLEMS
from pyaccent.asr.lattice_scoring import Hypothesis, LatticeScorer, ScoringWeights
from pyaccent.asr.score_dir import SCORING_WEIGHTS_FILE, write_word_errors
from pyaccent.data.validation import read_data_dir
from pyaccent.errors import UsageError
from pyaccent.io.text import read_json, write_json, write_text_table
from pyaccent.lang.directory import Lang
from pyaccent.lang.references import read_references
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step


@step
def score_lattices(
    data_dir: Annotated[Path, "data directory that was decoded"],
    lang_dir: Annotated[Path, "lang or graph directory"],
    decode_dirs: Annotated[list[Path], "decode directories; several are combined by consensus"],
    out_dir: Annotated[Path, "output scoring directory"],
    jobs: Jobs = Jobs(),
    *,
    consensus: Annotated[bool, "use minimum Bayes risk decoding, not the best path"] = False,
    tuned: Annotated[Path | None, "scoring directory of the dev set, to take weights from"] = None,
    first_pass: Annotated[
        Path | None, "input lattices of steps/rescore_with_decoder.sh, to improve confidences"
    ] = None,
) -> None:
    """Write the hypotheses to `hyp`, and their word errors by utterance and by speaker.

    Words are aligned as `sclite -D` aligns them, ignoring case and punctuation. An utterance
    without a lattice counts as empty. Without --tuned, the LM weight and word penalty are tuned on
    this data; with it, the data needs no transcripts.
    """
    if first_pass:
        if len(decode_dirs) > 1:
            raise UsageError(f"--first-pass takes one decode directory, not {len(decode_dirs)}.")
        decode_dirs = [*decode_dirs, first_pass]
    data = read_data_dir(data_dir)
    scorer = LatticeScorer(decode_dirs, Lang(lang_dir), jobs.nj)
    has_transcripts = "text" in data.tables or "partial_text" in data.tables
    needs_references = has_transcripts or not tuned
    references = read_references(data) if needs_references else {key: [] for key in data.utt2spk}

    consensus = consensus or len(decode_dirs) > 1
    if tuned:
        weights = ScoringWeights(**read_json(tuned / SCORING_WEIGHTS_FILE))
        if weights.first_pass != bool(first_pass):
            raise UsageError(f"give --first-pass if {tuned} was scored with it, and not otherwise.")
    else:
        weights = scorer.tune_weights(references, consensus, bool(first_pass))
    weights = replace(weights, consensus=weights.consensus or consensus)
    hypotheses = dict.fromkeys(references, Hypothesis())
    for key, (hypothesis,) in scorer.decode_utterances(references, [weights]):
        hypotheses[key] = hypothesis

    write_json(out_dir / SCORING_WEIGHTS_FILE, asdict(weights))
    _write_hypotheses(hypotheses, weights.consensus, out_dir)
    for source in (
        data_dir / "corpus.json",
        *(decode_dirs[0] / name for name in DECODING_PROBLEMS),
    ):
        if source.exists():
            shutil.copyfile(source, out_dir / source.name)
    if needs_references:
        errors = {
            key: hypothesis.count_errors(references[key]) for key, hypothesis in hypotheses.items()
        }
        log_suffix = f" at LM weight {weights.lm_weight:g}, penalty {weights.penalty:g}"
        write_word_errors(data, errors, out_dir, log_suffix)


def _write_hypotheses(
    hypotheses: dict[str, Hypothesis], has_confidences: bool, out_dir: Path
) -> None:
    texts = {key: " ".join(hypothesis.words) for key, hypothesis in hypotheses.items()}
    write_text_table(out_dir / "hyp", texts)
    if has_confidences:
        scores = {
            key: " ".join(f"{confidence:.3f}" for confidence in hypothesis.confidences)
            for key, hypothesis in hypotheses.items()
        }
        write_text_table(out_dir / "confidences", scores)

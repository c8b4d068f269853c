"""The `pyaccent evaluate` command: a recogniser's WER, or a classifier's accuracy."""

from __future__ import annotations

import json
import sys
import typing
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from pyaccent.cli.answers import ChannelIndex, JobCount, TableFormat, report_failures
from pyaccent.corpora.registry import CorpusKindOption
from pyaccent.data.splits import SetName
from pyaccent.errors import UsageError
from pyaccent.inference.evaluation import HypothesesPath, run_evaluation
from pyaccent.inference.recogniser_evaluation import MissingPolicy
from pyaccent.io.text import format_tsv_row
from pyaccent.report.classifier_results import ClassifierResult
from pyaccent.report.tables import build_confusion_table
from pyaccent.report.wer_results import Grouping, RecogniserEvaluation


def evaluate(
    model: Annotated[
        str,
        "classifier, recogniser, or a Whisper model's Hugging Face id or directory; omit it with "
        "--hypotheses",
    ] = "",
    corpus_path: Annotated[
        Path | None,
        "directory tree, table or Kaldi data directory, with transcripts for a recogniser or "
        "accents for a classifier; see docs/corpora.md",
    ] = None,
    *,
    hypotheses: Annotated[
        Path | None,
        "score another system's output: Kaldi text, CTM, CSV, TSV, JSON Lines, or the output of "
        "pyaccent transcribe",
    ] = None,
    baseline: Annotated[str, "recogniser or file of hypotheses, for a paired test"] = "",
    accent_model: Annotated[
        str, "classifier that labels the speakers who have no accent, such as builtin:regional"
    ] = "",
    output_dir: Annotated[Path | None, "write a recogniser's report and tables here"] = None,
    by: Annotated[Grouping, "the rows of a recogniser's TSV table"] = "accent",
    format: TableFormat = "tsv",
    missing: Annotated[
        MissingPolicy,
        "an utterance without a hypothesis counts as deletions and sets exit status 1 (fail), only "
        "counts as deletions (empty), or is not scored (skip)",
    ] = "fail",
    corpus: CorpusKindOption = "auto",
    set: Annotated[SetName | None, "score only this set of the corpus"] = None,
    fold: Annotated[int | None, "score only this fold of the corpus"] = None,
    channel: ChannelIndex = None,
    nj: JobCount = 0,
) -> int:
    """Measure a recogniser's word error rate (WER) by accent, or a classifier's accuracy.

    For a recogniser or --hypotheses, prints the WER of each accent and of all speakers, with 95%
    confidence intervals over speakers. Both sides get Whisper's English text normalisation. The
    words of a file that cannot be transcribed count as deletions, and the exit status is 1.
    --output-dir adds a report, with each accent's confusions and the worst utterances.

    For a classifier, prints accuracy and balanced accuracy (the mean recall of the accents), with
    such intervals. They score the most probable accent; balanced_accuracy_with_unknown counts
    'unknown' as an error. The confusion matrix goes to standard error, or into the JSON. Accents
    that it has no label for are excluded. Warnings report duplicate audio, and labels that the
    recording channel predicts.

    Speakers that a model was trained or tuned on are excluded.

    Examples:
      pyaccent evaluate openai/whisper-small test.csv --output-dir report
      pyaccent evaluate --hypotheses new.ctm --baseline old.txt data/test
      pyaccent evaluate --format json my_classifier test.csv > results.json
    """
    if hypotheses and model and not corpus_path:  # the only positional argument is the corpus
        model, corpus_path = "", Path(model)
    if not corpus_path or bool(model) == bool(hypotheses):
        raise UsageError(
            "expected MODEL CORPUS, or --hypotheses FILE CORPUS.\nSee: pyaccent evaluate --help"
        )
    result = run_evaluation(
        HypothesesPath(hypotheses) if hypotheses else model,
        corpus_path,
        baseline=baseline or None,
        accent_model=accent_model or None,
        output_dir=output_dir,
        corpus_kind=corpus,
        set_name=set,
        fold=fold,
        missing=missing,
        channel=channel,
        threads=nj,
    )
    if isinstance(result, RecogniserEvaluation):
        _print_recogniser_result(result, by, format)
    else:
        _print_classifier_result(result.row, format)
    return report_failures(result.failures)


def _print_recogniser_result(
    result: RecogniserEvaluation, grouping: Grouping, output_format: str
) -> None:
    if output_format == "json":
        names = {"system": result.system_name, "baseline": result.baseline_name}
        tables = {f"{name}s": result.compute_rows(name) for name in typing.get_args(Grouping)}
        print(json.dumps(names | tables | {"warnings": result.warnings}, indent=2))
    else:
        table = result.build_table(grouping)
        _print_tsv([table.header, *table.rows])


def _print_classifier_result(row: ClassifierResult, output_format: str) -> None:
    confusions = build_confusion_table(row.evaluation_with_unknown)
    values = row.compute_column_values()
    if output_format == "json":
        predicted_accents = confusions.header[1:]
        counts = {
            true_accent: dict(zip(predicted_accents, row_counts, strict=True))
            for true_accent, *row_counts in confusions.rows
        }
        print(json.dumps(values | {"confusions": counts}, indent=2))
    else:
        print(confusions.as_text(), file=sys.stderr)
        _print_tsv([values.keys(), values.values()])


def _print_tsv(rows: Iterable[Iterable[object]]) -> None:
    for row in rows:
        print(format_tsv_row(row))

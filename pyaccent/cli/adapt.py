"""The `pyaccent adapt` command."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pyaccent.cli.answers import JobCount
from pyaccent.io.text import format_tsv_row
from pyaccent.log import logger
from pyaccent.whisper_adaptation import AdaptOptions, run_adaptation

_COLUMNS = "accent", "speakers", "words", "baseline_wer", "wer", "difference", "p_value"


def adapt(
    base_model: Annotated[str, "Hugging Face id or directory, such as openai/whisper-small"],
    corpus_path: Annotated[
        Path, "directory tree, table or Kaldi data directory with transcripts; see docs/corpora.md"
    ],
    model_dir: Annotated[Path, "output directory for the model"],
    options: AdaptOptions,
    *,
    nj: JobCount = 0,
) -> None:
    """Adapt a Whisper model to transcribed speech, and print its dev WER beside the base model's.

    It trains LoRA adapters in PyTorch, on a GPU if there is one: one for all speech, and then one
    for each accent. An adapter is kept only if it lowers the WER of held-out speakers; if none
    does, MODEL_DIR gets the base model's weights. A corpus's test set is not used.

    The model runs without PyTorch, in pyaccent transcribe and pyaccent evaluate. To resume an
    interrupted run, repeat the command.

    Examples:
      pyaccent adapt openai/whisper-small train.csv my_whisper
      pyaccent evaluate my_whisper test.csv --baseline openai/whisper-small
    """
    result = run_adaptation(base_model, corpus_path, model_dir, options, nj)
    table = result.evaluation.build_table("accent")
    indices = [[*table.header].index(column) for column in _COLUMNS]
    for row in [table.header, *table.rows]:
        print(format_tsv_row(row[index] for index in indices))
    total = result.evaluation.total
    if result.is_adapted and total.baseline:
        logger.info(
            "Dev WER: %.1f%% for %s, and %.1f%% for the adapted model, which is in %s.",
            total.baseline.wer,
            base_model,
            total.wer,
            model_dir,
        )
    else:
        logger.info(
            "Adaptation did not beat %s on the dev set, so %s has its weights, unchanged. More "
            "transcribed speech may help.",
            base_model,
            model_dir,
        )

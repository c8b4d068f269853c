"""The files of a scoring directory: its weights, and word errors by speaker and utterance."""

from __future__ import annotations

from dataclasses import asdict, astuple
from pathlib import Path

from pyaccent.data.directory import DataDir
from pyaccent.io.text import write_tsv
from pyaccent.log import logger
from pyaccent.metrics.wer import WordErrors

SCORING_WEIGHTS_FILE = "weights.json"
SPEAKER_ERRORS_FILE = "errors.tsv"


def write_word_errors(
    data: DataDir, errors_by_utterance: dict[str, WordErrors], out_dir: Path, log_suffix: str = ""
) -> None:
    """Write errors.tsv (by speaker) and utterances.tsv, and log the WER with `log_suffix`."""
    regions = data.get_regions()
    errors_by_speaker: dict[tuple[str, str], WordErrors] = {}
    for key, errors in errors_by_utterance.items():
        speaker_key = data.utt2spk[key], regions.get(key, "")
        errors_by_speaker[speaker_key] = errors_by_speaker.get(speaker_key, WordErrors()) + errors
    columns = [*asdict(WordErrors()), "wer"]
    speaker_rows = (
        [speaker, region, *astuple(errors), f"{errors.rate:.2f}"]
        for (speaker, region), errors in sorted(errors_by_speaker.items())
    )
    write_tsv(out_dir / SPEAKER_ERRORS_FILE, ["speaker", "region", *columns], speaker_rows)
    utterance_rows = (
        [key, *astuple(errors), f"{errors.rate:.2f}"] for key, errors in errors_by_utterance.items()
    )
    write_tsv(out_dir / "utterances.tsv", ["utterance", *columns], utterance_rows)
    total = sum(errors_by_utterance.values(), WordErrors())
    logger.info(
        "WER %.2f%% [%d / %d: %d ins, %d del, %d sub]%s.",
        total.rate,
        total.errors,
        total.words,
        total.insertions,
        total.deletions,
        total.substitutions,
        log_suffix,
    )

"""Compares the WER of `pyaccent transcribe` with a work directory's, on the same utterances."""

from __future__ import annotations

import argparse
import json
import resource
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from pyaccent.asr.lattice_scoring import Hypothesis
from pyaccent.data.validation import read_data_dir
from pyaccent.io.text import read_text_table, write_text_table
from pyaccent.lang.references import read_references
from pyaccent.metrics.wer import WordErrors

MAX_WER_GAP = 1.0  # the target, in percentage points above the recipe's WER


def run_transcribe(model_dir: Path, data_dir: Path, job_count: int) -> dict[str, str]:
    """Return the words that `pyaccent transcribe` prints for each utterance of `data_dir`."""
    command = [sys.executable, "-m", "pyaccent", "transcribe", "--format=jsonl"]
    output = subprocess.check_output([*command, f"--nj={job_count}", model_dir, data_dir])
    texts = defaultdict[str, str](str)
    for row in map(json.loads, output.splitlines()):
        key = row["recording"]
        if row.get("channel") is not None:
            key = key.rpartition("#")[0]
        texts[key] += f" {row['text']}"
    return texts


def get_child_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def count_errors(texts: dict[str, str], references: dict[str, list[str]]) -> WordErrors:
    errors = (
        Hypothesis(tuple(texts[key].split())).count_errors(reference)
        for key, reference in references.items()
    )
    return sum(errors, WordErrors())


def format_row(name: str, errors: WordErrors, *extra_cells: str) -> str:
    counts = errors.substitutions, errors.deletions, errors.insertions
    return " | ".join(["", name, f"{errors.rate:.1f}", *map(str, counts), *extra_cells, ""]).strip()


def main() -> None:
    parser = argparse.ArgumentParser("benchmarks/run.sh exported_wer", description=__doc__)
    parser.add_argument("model", type=Path, help="exported recogniser, such as exp/asr_model")
    parser.add_argument("data", type=Path, help="data directory, such as data/asr/plp/test")
    parser.add_argument("score", type=Path, help="its scores, such as exp/asr/decoder/score_test")
    parser.add_argument("--stride", type=int, default=1, help="use every Nth utterance (1)")
    parser.add_argument("--input", choices=["files", "speakers"], help="run only this kind (both)")
    parser.add_argument("--nj", type=int, default=0, help="threads (one for each core)")
    args = parser.parse_args()

    recipe_texts = read_text_table(args.score / "hyp")
    data = read_data_dir(args.data).select_utterances(sorted(recipe_texts)[:: args.stride])
    references = read_references(data)
    recipe_errors = count_errors(recipe_texts, references)
    print(f"{len(references)} utterances, {recipe_errors.words} words. * is over the target.\n")
    print("| input | WER | sub | del | ins | gap | CPU seconds |\n" + "|---" * 7 + "|")
    print(format_row("the recipe", recipe_errors, "", ""), flush=True)
    for input_kind in [args.input] if args.input else ["files", "speakers"]:
        with tempfile.TemporaryDirectory() as temporary_name:
            directory = Path(temporary_name)
            for name in data.tables.keys() & {"wav.scp", "segments"}:
                write_text_table(directory / name, data.tables[name])
            speakers = data.utt2spk if input_kind == "speakers" else {k: k for k in references}
            write_text_table(directory / "utt2spk", speakers)
            start_seconds = get_child_cpu_seconds()
            errors = count_errors(run_transcribe(args.model, directory, args.nj), references)
        gap = errors.rate - recipe_errors.rate
        gap_cell = f"{gap:+.1f}{'*' if gap > MAX_WER_GAP else ''}"
        cpu_cell = f"{get_child_cpu_seconds() - start_seconds:.0f}"
        print(format_row(input_kind, errors, gap_cell, cpu_cell), flush=True)


if __name__ == "__main__":
    main()

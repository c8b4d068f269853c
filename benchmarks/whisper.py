"""Times transcribe with a Whisper model against faster-whisper, and scores both."""

from __future__ import annotations

import argparse
import itertools
import shlex
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import soundfile

from benchmarks.timing import get_available_cores, measure_command, run_untimed
from pyaccent.io.audio import FULL_SCALE, open_audio, read_duration
from pyaccent.io.text import read_text, read_text_table
from pyaccent.io.user_cache import get_cache_directory

_BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
PEER_BIN = _BENCHMARK_DIRECTORY.parent / ".transformers/bin"
_SAMPLE_RATE_HZ = 16000
# Prints the WER in per cent of the lines "reference<tab>hypothesis" on standard input.
_SCORING_SCRIPT = """
import sys, jiwer
from whisper_normalizer.english import EnglishTextNormalizer
normalise = EnglishTextNormalizer()
rows = [[normalise(text) for text in line.split("\\t")] for line in sys.stdin]
print(100 * jiwer.wer(*map(list, zip(*rows))))
"""


class Workload(NamedTuple):
    name: str
    paths: list[Path]
    references: list[str]  # one for each path, or none


def main() -> None:
    parser = argparse.ArgumentParser("benchmarks/run.sh whisper", description=__doc__)
    parser.add_argument("speechocean", type=Path, help="directory with audio/ and test/text")
    parser.add_argument("call", type=Path, help="a long recording, with its text in NAME.txt")
    parser.add_argument("--files", type=int, default=50, help="short files, evenly spaced; 0: none")
    parser.add_argument("--seconds", type=float, help="time only this much of the call; 0: none")
    parser.add_argument("--cores", type=int, nargs="+", default=[1, 2], help="numbers of cores")
    parser.add_argument("--model", default="openai/whisper-small", help="Hugging Face id")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        output_path = directory / "transcripts"
        workloads = [_select_short_files(args.speechocean, args.files)] if args.files else []
        if args.seconds is None:
            reference = " ".join(read_text(args.call.with_suffix(".txt")).split())
            workloads.append(Workload("call", [args.call], [reference]))
        elif args.seconds:
            excerpt = _write_excerpt(args.call, args.seconds, directory / "excerpt.wav")
            workloads.append(Workload("excerpt of the call", [excerpt], []))
        peer_script = _BENCHMARK_DIRECTORY / "stock_faster_whisper.py"
        commands: dict[str, list[str | Path]] = {
            "pyaccent": ["pyaccent", "transcribe", "--speaker-labels=false", args.model],
            "faster-whisper": [PEER_BIN / "python", peer_script, _convert_model(args.model)],
        }
        # Fill each side's caches, and bring its files into memory.
        warm_up_path = _write_excerpt(args.call, 3, directory / "warm_up.wav")
        for command in commands.values():
            run_untimed(shlex.join(map(str, [*command, warm_up_path])))

        print("| audio | cores | program | wall s | CPU s | peak GiB | WER |")
        print("|---" * 7 + "|")
        for workload, core_count, name in itertools.product(workloads, args.cores, commands):
            command_line = shlex.join(map(str, [*commands[name], *workload.paths]))
            measurement = measure_command(
                f"{command_line} >{shlex.quote(str(output_path))}",
                get_available_cores()[:core_count],
            )
            hypotheses = [line.partition("\t")[2] for line in read_text(output_path).splitlines()]
            wer = compute_wer(workload.references, hypotheses) if workload.references else ""
            print(
                f"| {workload.name}, {sum(map(read_duration, workload.paths)):.0f} s "
                f"| {core_count} | {name} | {measurement.seconds:.1f} "
                f"| {measurement.cpu_seconds:.1f} | {measurement.peak_gibibytes:.2f} | {wer} |",
                flush=True,
            )


def _select_short_files(corpus_directory: Path, file_count: int) -> Workload:
    all_texts = list(read_text_table(corpus_directory / "test/text").items())
    texts = dict(all_texts[:: max(1, len(all_texts) // file_count)][:file_count])
    paths = [corpus_directory / "audio" / f"{key}.mp3" for key in texts]
    return Workload(f"{len(paths)} files", paths, list(texts.values()))


def _write_excerpt(path: Path, seconds: float, output_path: Path) -> Path:
    """Write the first `seconds` of `path` to `output_path`, and return that."""
    excerpt = open_audio(path, _SAMPLE_RATE_HZ).excerpt(0, seconds)
    soundfile.write(output_path, excerpt.samples[0] / FULL_SCALE, excerpt.rate)
    return output_path


def _convert_model(model_id: str) -> Path:
    """Return the directory of the model in CTranslate2's int8 format. It is converted once."""
    directory = get_cache_directory("ctranslate2") / model_id.replace("/", "--")
    if not (directory / "tokenizer.json").exists():  # the converter copies it last
        converter = PEER_BIN / "ct2-transformers-converter"
        options = ["--quantization=int8", "--copy_files=tokenizer.json", "--force"]
        subprocess.run(
            [converter, f"--model={model_id}", f"--output_dir={directory}", *options], check=True
        )
    return directory


def compute_wer(references: Sequence[str], hypotheses: Sequence[str]) -> str:
    """Return the WER in per cent, after Whisper's English normaliser on both sides."""
    rows = "".join(f"{left}\t{right}\n" for left, right in zip(references, hypotheses, strict=True))
    command = [str(PEER_BIN / "python"), "-c", _SCORING_SCRIPT]
    return f"{float(subprocess.check_output(command, input=rows, text=True)):.1f}"


if __name__ == "__main__":
    main()

"""Times classify or transcribe with an exported model against transformers, on all cores."""

from __future__ import annotations

import argparse
import shlex
import tempfile
from contextlib import chdir
from pathlib import Path

from benchmarks.timing import get_available_cores, measure_command
from pyaccent.io.audio import find_audio, read_duration

_BENCHMARK_DIRECTORY = Path(__file__).resolve().parent
_TRANSFORMERS_PYTHON = _BENCHMARK_DIRECTORY.parent / ".transformers/bin/python"


def main() -> None:
    parser = argparse.ArgumentParser("benchmarks/run.sh models", description=__doc__)
    parser.add_argument("command", choices=["classify", "transcribe"], help="command to time")
    parser.add_argument("model", type=Path, help="model directory")
    parser.add_argument("audio", type=Path, help="directory of audio files")
    parser.add_argument("--files", type=int, default=200, help="number of files, evenly spaced")
    parser.add_argument("--peer", help="Hugging Face id of a model to time with transformers")
    args = parser.parse_args()

    cores = get_available_cores()
    all_paths = find_audio(args.audio.absolute())
    stride = max(1, len(all_paths) // args.files)
    audio_paths = all_paths[::stride][: args.files]
    audio_seconds = sum(map(read_duration, audio_paths))

    commands = {"pyaccent": ["pyaccent", args.command, args.model.absolute(), *audio_paths]}
    if args.peer:
        script = _BENCHMARK_DIRECTORY / "stock_transformers.py"
        task = "encode" if args.command == "classify" else "transcribe"
        prefix = ["env", f"OMP_NUM_THREADS={len(cores)}", f"MKL_NUM_THREADS={len(cores)}"]
        commands["transformers"] = [
            *prefix,
            _TRANSFORMERS_PYTHON,
            script,
            task,
            args.peer,
            "wav.scp",
        ]
    with tempfile.TemporaryDirectory() as temporary_directory, chdir(temporary_directory):
        scp_lines = (f"{index} {path}\n" for index, path in enumerate(audio_paths))
        Path("wav.scp").write_text("".join(scp_lines))
        for name, command in commands.items():
            measurement = measure_command(shlex.join(map(str, command)), cores)
            print(
                f"{name}: {len(audio_paths)} files of {audio_seconds:.0f} s in "
                f"{measurement.seconds:.2f} s and {measurement.peak_gibibytes:.2f} GiB, "
                f"{audio_seconds / measurement.seconds:.1f} times real time"
            )


if __name__ == "__main__":
    main()

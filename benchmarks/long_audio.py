"""Measures the peak memory of classify and transcribe on 18 minutes and 3 hours of stereo audio.

The exit status is 1 if the longer input needs over 1.5 times the memory of the shorter.
"""

from __future__ import annotations

import argparse
import re
import shlex
import sys
import tempfile
from pathlib import Path

import numpy as np
import soundfile

from benchmarks.timing import CommandMeasurement, get_available_cores, measure_command
from pyaccent.io.audio import FULL_SCALE, read_audio
from pyaccent.io.scratch import get_scratch_directory

_ROOT = Path(__file__).resolve().parent.parent
_SAMPLE_RATE_HZ = 44_100
_SHORT_MINUTES = 18
_RIGHT_CHANNEL_GAIN = 0.7
_MAX_MEMORY_RATIO = 1.5


def write_repeated_recording(recording: Path, path: Path, minutes: float) -> None:
    """Repeat the first 18 minutes of `recording` for `minutes`, as 44.1 kHz stereo in `path`."""
    source = read_audio(recording).select_channel(0).crop(0, 60 * _SHORT_MINUTES)
    left = source.resample(_SAMPLE_RATE_HZ).samples[0].clip(-FULL_SCALE, FULL_SCALE - 1)
    right = _RIGHT_CHANNEL_GAIN * left
    samples = np.column_stack([left.astype(np.int16), right.astype(np.int16)])
    sample_count = round(60 * minutes * _SAMPLE_RATE_HZ)
    with soundfile.SoundFile(path, "w", _SAMPLE_RATE_HZ, channels=2) as output:
        for start in range(0, sample_count, len(samples)):
            output.write(samples[: sample_count - start])


def list_commands(classifiers: list[str], recognisers: list[str]) -> list[list[str]]:
    """Return pyaccent's arguments, without the input, for each measurement."""
    commands = []
    for model in classifiers:
        commands += [["classify", model], ["classify", "--by-speaker", model]]
    return commands + [["transcribe", model] for model in recognisers]


def measure_recording(command: list[str], path: Path) -> CommandMeasurement:
    """Run pyaccent's `command` on `path`, on all cores. Exit if it finds no speech to work on."""
    command_line = shlex.join(["pyaccent", *command, str(path)])
    measurement = measure_command(command_line, get_available_cores())
    if re.search(rf"(?m)^{re.escape(str(path))}\t(no-speech\t.*)?$", measurement.output):
        sys.exit(f"{command_line} found no speech, so its memory says nothing. Use another model.")
    return measurement


def main() -> int:
    parser = argparse.ArgumentParser("benchmarks/run.sh long_audio", description=__doc__)
    parser.add_argument("recording", type=Path, help="audio file of speech, which is repeated")
    parser.add_argument(
        "--classifier", nargs="+", default=[], metavar="MODEL", help="models for classify"
    )
    parser.add_argument(
        "--recogniser",
        nargs="+",
        default=[],
        metavar="MODEL",
        help="models for transcribe, such as openai/whisper-tiny; "
        "with neither option, two stored test models are used",
    )
    parser.add_argument("--hours", type=float, default=3, help="duration of the longer input")
    parser.add_argument("--format", choices=["wav", "flac"], default="wav", help="of the inputs")
    args = parser.parse_args()
    commands = list_commands(args.classifier, args.recogniser) or list_commands(
        [str(_ROOT / "tests/accent/stored/2")], [str(_ROOT / "tests/asr/stored/2")]
    )

    ratios = []
    with tempfile.TemporaryDirectory(dir=get_scratch_directory()) as directory:
        paths = []
        # The first input is a warm-up, since compiling kernels would raise the baseline's peak.
        for minutes in (1, _SHORT_MINUTES, 60 * args.hours):
            paths.append(Path(directory, f"{minutes:g}.{args.format}"))
            write_repeated_recording(args.recording, paths[-1], minutes)
        print(f"| command | {_SHORT_MINUTES} minutes | {args.hours:g} hours | ratio of memory |")
        print("|---|---|---|---|")
        for command in commands:
            _, short, long = (measure_recording(command, path) for path in paths)
            ratios.append(long.peak_gibibytes / short.peak_gibibytes)
            cells = [
                f"{1024 * measurement.peak_gibibytes:.0f} MiB, {measurement.seconds:.1f} s"
                for measurement in (short, long)
            ]
            name = shlex.join(command).replace(f"{_ROOT}/", "")
            print(f"| `{name}` | {' | '.join(cells)} | {ratios[-1]:.2f} |", flush=True)
    return int(max(ratios) > _MAX_MEMORY_RATIO)


if __name__ == "__main__":
    sys.exit(main())

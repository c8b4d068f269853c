"""Scores transcribe under noise and music, against the same Whisper given each whole file."""

from __future__ import annotations

import argparse
import csv
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import soundfile

import pyaccent
from benchmarks.whisper import PEER_BIN, compute_wer
from pyaccent.arrays import Floats
from pyaccent.io.audio import find_audio, read_audio

_SAMPLE_RATE_HZ = 16000
_MIN_SPEECH_SECONDS = 14
_MAX_SPEECH_SECONDS = 22
_MAX_FILE_SECONDS = 30  # so that transformers takes a file as one window
_LEVEL = 0.03  # the speech's RMS, relative to full scale


def main() -> None:
    parser = argparse.ArgumentParser("benchmarks/run.sh whisper_noise", description=__doc__)
    parser.add_argument("common_voice", type=Path, help="directory with validated.tsv and clips/")
    parser.add_argument("music", type=Path, help="directory of music files")
    parser.add_argument("--files", type=int, default=8, help="files for each condition")
    parser.add_argument("--model", default="openai/whisper-tiny", help="Hugging Face id")
    args = parser.parse_args()

    rng = np.random.default_rng(0)
    tracks = [_read_samples(path) for path in find_audio(args.music)]
    passages = _join_clips(args.common_voice, rng)
    model = pyaccent.load_whisper(args.model)
    references = []
    paths_by_condition: dict[str, list[Path]] = {}
    with tempfile.TemporaryDirectory() as directory:
        for index in range(args.files):
            speech, text = next(passages)
            references.append(text)
            for condition, samples in _make_conditions(speech, tracks[index % len(tracks)], rng):
                path = Path(directory, f"{condition} {index}.wav")
                soundfile.write(path, samples, _SAMPLE_RATE_HZ)
                paths_by_condition.setdefault(condition, []).append(path)
        all_paths = [path for paths in paths_by_condition.values() for path in paths]
        peer_texts = _transcribe_with_transformers(args.model, all_paths, Path(directory, "scp"))
        print(f"{sum(len(text.split()) for text in references)} words")
        print("| condition | pyaccent | whole file |\n|---|---|---|")
        for condition, paths in paths_by_condition.items():
            wer = compute_wer(references, [model.transcribe(path).text for path in paths])
            peer_wer = compute_wer(references, [peer_texts[path] for path in paths])
            print(f"| {condition} | {wer} | {peer_wer} |", flush=True)


def _read_samples(path: Path) -> Floats:
    return read_audio(path).resample(_SAMPLE_RATE_HZ).samples[0]


def _normalise(samples: Floats) -> Floats:
    return _LEVEL * samples / samples.std()


def _join_clips(directory: Path, rng: np.random.Generator) -> Iterator[tuple[Floats, str]]:
    """Yield passages of random clips, with their text."""
    with open(directory / "validated.tsv", encoding="utf-8") as stream:
        rows = list(csv.DictReader(stream, delimiter="\t", quoting=csv.QUOTE_NONE))
    speech: Floats = np.empty(0, np.float32)
    sentences = []
    for index in rng.permutation(len(rows)):
        clip = _normalise(_read_samples(directory / "clips" / rows[index]["path"]))
        if len(speech) + len(clip) <= _MAX_SPEECH_SECONDS * _SAMPLE_RATE_HZ:
            speech = np.concatenate([speech, clip])
            sentences.append(rows[index]["sentence"])
        if len(speech) >= _MIN_SPEECH_SECONDS * _SAMPLE_RATE_HZ:
            yield speech, " ".join(sentences)
            speech, sentences = speech[:0], []


def _make_conditions(
    speech: Floats, track: Floats, rng: np.random.Generator
) -> Iterator[tuple[str, Floats]]:
    sample_count = _MAX_FILE_SECONDS * _SAMPLE_RATE_HZ
    music = _normalise(track[len(track) // 3 :][:sample_count])
    noise = rng.normal(0, _LEVEL, len(speech))
    for snr_db in (10, 0):
        yield f"white noise, {snr_db} dB", speech + noise * 10 ** (-snr_db / 20)
    yield "music under the speech, 0 dB", speech + music[: len(speech)]
    start = (len(music) - len(speech)) // 2
    yield "music beside the speech", np.hstack([music[:start], speech, music[-start:]])


def _transcribe_with_transformers(
    model_id: str, paths: list[Path], scp_path: Path
) -> dict[Path, str]:
    scp_path.write_text("".join(f"{index} {path}\n" for index, path in enumerate(paths)))
    script = Path(__file__).with_name("stock_transformers.py")
    command = [PEER_BIN / "python", script, "transcribe", model_id, scp_path]
    lines = subprocess.check_output(list(map(str, command)), text=True).splitlines()
    return {path: line.partition(" ")[2] for path, line in zip(paths, lines, strict=True)}


if __name__ == "__main__":
    main()

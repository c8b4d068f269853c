"""Writes a directory tree of the FAE corpus's layout and size, to time the recipe without FAE."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

from benchmarks.speech import generate_audio_chunks, write_pcm16_wav
from pyaccent.cli.parser import parse_arguments
from pyaccent.corpora.fae import ACCENTS
from pyaccent.io.audio import find_audio

CALL_COUNT = 4925
CALL_SECONDS = 20
SAMPLE_RATE_HZ = 8000


def write_fae_tree(
    speech_dir: Annotated[Path, "any directory of audio files"],
    out_dir: Annotated[Path, "output directory"],
) -> None:
    """Assign chunks of speech to the 23 accents in round-robin order. The labels are arbitrary."""
    accent_codes = list(ACCENTS)
    chunks = generate_audio_chunks(find_audio(speech_dir), CALL_SECONDS, SAMPLE_RATE_HZ)
    for index, samples in zip(range(CALL_COUNT), chunks, strict=False):
        code = accent_codes[index % len(accent_codes)]
        write_pcm16_wav(
            out_dir / "speech" / code / f"F{code}{index:05}.wav", samples, SAMPLE_RATE_HZ
        )


if __name__ == "__main__":
    write_fae_tree(**parse_arguments(write_fae_tree, "python -m benchmarks.fae_tree", sys.argv[1:]))

"""A sentence synthesised by espeak-ng, for tests that need more than synthetic vowels."""

import subprocess
from pathlib import Path

from pyaccent.corpora.demo import synthesise_utterance
from pyaccent.corpora.entries import CorpusEntry
from pyaccent.io.audio import read_audio

SENTENCE = "My father bought a glass of water near the harbour, and then he walked slowly home."


def synthesise_sentence(seed=0, rate=8000):
    """Return the samples of one rendition of SENTENCE, on the scale of int16."""
    synthesise_utterance(
        Path(), (seed, CorpusEntry("", Path("espeak/a.wav"), "scottish", "m2", SENTENCE))
    )
    return read_audio("espeak/a.wav").resample(rate).samples[0]


def speak_to_file(path, text, *options, variant="m1"):
    """Write `text` in an American voice to the WAV file `path`, and return `path`."""
    command = ["espeak-ng", "-v", f"en-us+{variant}", "-s", "160", *options, "-w", path, text]
    subprocess.run(command, check=True)
    return path

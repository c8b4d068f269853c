"""The baseline for Whisper's speed: faster-whisper, batched, in int8, greedy, with word times.

Runs in the environment of tests/install_transformers.sh, and does not import pyaccent.
Usage: stock_faster_whisper.py CTRANSLATE2_MODEL_DIR AUDIO...
Prints one line per file: its path, a tab and its transcript. It uses every available core.
"""

import os
import sys

import soundfile
import soxr
from faster_whisper import BatchedInferencePipeline, WhisperModel

SAMPLE_RATE_HZ = 16000
BATCH_SIZE = 8


def main(model_directory: str, *audio_paths: str) -> None:
    core_count = len(os.sched_getaffinity(0))
    model = WhisperModel(model_directory, "cpu", compute_type="int8", cpu_threads=core_count)
    pipeline = BatchedInferencePipeline(model)
    for path in audio_paths:
        # faster-whisper's own reader fails with current PyAV.
        samples, sample_rate = soundfile.read(path, dtype="float32", always_2d=True)
        samples = soxr.resample(samples.mean(axis=1), sample_rate, SAMPLE_RATE_HZ)
        segments, _ = pipeline.transcribe(
            samples, language="en", beam_size=1, batch_size=BATCH_SIZE, word_timestamps=True
        )
        words = [word.word for segment in segments for word in segment.words]
        print(path, "".join(words).strip(), sep="\t", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])

"""Evaluate an exported accent classifier on short random clips."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pyaccent.accent.labels import get_utterance_accent_indices
from pyaccent.accent.result_files import CLIPS_FILE
from pyaccent.data.ids import escape_id
from pyaccent.data.recordings import Recording, list_recordings
from pyaccent.data.validation import read_data_dir
from pyaccent.errors import UsageError
from pyaccent.frontend.augment import create_utterance_rng, draw_random_crop
from pyaccent.inference.classifier import AccentModel, Prediction
from pyaccent.io.text import write_json
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step


@step
def test_clips(
    data_dir: Annotated[Path, "data directory with audio and accent labels"],
    model_dir: Annotated[Path, "from steps/export_accent_model.sh or pyaccent train"],
    out_dir: Annotated[Path, "output directory for clips.json"],
    jobs: Jobs = Jobs(),
    *,
    seconds: Annotated[str, "clip durations: integers, separated by spaces or commas"] = "2 5",
) -> None:
    """Classify a random clip of each duration from each labelled utterance that is long enough."""
    tokens = seconds.replace(",", " ").split()
    if not tokens or not all(token.isdecimal() and int(token) > 0 for token in tokens):
        raise UsageError(f"--seconds is '{seconds}'; expected positive integers, such as '2 5'.")
    durations = sorted(set(map(int, tokens)))
    data = read_data_dir(data_dir)
    model = AccentModel.read(model_dir)
    labels = data.get_accents()
    references = {
        key: model.accents[index] if index >= 0 else escape_id(labels[key])
        for key, index in get_utterance_accent_indices(model.accents, labels).items()
    }
    classify_recording = functools.partial(_classify_clips, model, durations)
    results = jobs.map(
        classify_recording, list_recordings(data.select_utterances(labels)), "Classifying clips"
    )
    rows = [
        {
            "utterance": key,
            "speaker": data.utt2spk[key],
            "seconds": duration,
            "truth": references[key],
            "answer": prediction.accent,
            "probabilities": prediction.probabilities,
        }
        for recording_results in results
        for key, duration, prediction in recording_results
    ]
    write_json(out_dir / CLIPS_FILE, rows)


def _classify_clips(
    model: AccentModel, durations: Sequence[int], recording: Recording
) -> list[tuple[str, int, Prediction]]:
    """Return (utterance id, seconds, prediction) for each clip of `recording`."""
    results = []
    for key, audio in recording.read_utterances():
        for duration in durations:
            if audio.seconds >= duration:
                clip = draw_random_crop(audio, duration, create_utterance_rng(f"{key} {duration}"))
                results.append((key, duration, model.predict(clip)[0]))
    return results

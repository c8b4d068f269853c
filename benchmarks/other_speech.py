"""Evaluates an accent model on out-of-domain speech, unseen accents and non-speech audio."""

from __future__ import annotations

import argparse
from collections import defaultdict
from pathlib import Path

import numpy as np

from pyaccent.accent.backend import UNKNOWN_ACCENT
from pyaccent.accent.labels import get_utterance_accent_indices
from pyaccent.corpora.registry import read_corpus
from pyaccent.data.recordings import list_recordings
from pyaccent.frontend.augment import generate_coloured_noise
from pyaccent.inference.classifier import NO_SPEECH, AccentModel
from pyaccent.io.audio import find_audio, read_audio
from pyaccent.io.audio_signal import Audio
from pyaccent.io.text import read_tsv
from pyaccent.runtime.threads import map_threads

_REJECTION_THRESHOLDS = (0.4, 0.6, 0.8)
_SAMPLE_RATE_HZ = 8000
_SYNTHETIC_SECONDS = 10
_MUSIC_CLIP_SECONDS = (5, 30)
_MUSIC_HOP_SECONDS = 30


def evaluate_other_text(model: AccentModel, corpus_path: Path) -> None:
    """Print clip and speaker accuracy on the corpus's utterances in the model's accents."""
    data = read_corpus(corpus_path)
    all_labels = get_utterance_accent_indices(model.accents, data.get_accents())
    labels = {key: label for key, label in all_labels.items() if label >= 0}
    clips = [
        clip
        for source in list_recordings(data.select_utterances(labels))
        for clip in source.read_utterances()
    ]
    predictions = list(map_threads(lambda clip: model.predict(clip[1])[0], clips))
    # Summed log probabilities, keyed by speaker and true label.
    speaker_scores = defaultdict[tuple[str, int], np.ndarray](lambda: np.zeros(len(model.accents)))
    correct_count = 0
    for (key, _), prediction in zip(clips, predictions, strict=True):
        correct_count += prediction.top_accent == model.accents[labels[key]]
        probabilities = list(prediction.probabilities.values()) or [1]  # empty without speech
        speaker_scores[data.utt2spk[key], labels[key]] += np.log(probabilities)
    print(f"other text: {100 * correct_count / len(clips):.1f}% of {len(clips)} clips are correct")
    for name in (UNKNOWN_ACCENT, NO_SPEECH):
        print(f"  {name}: {sum(prediction.accent == name for prediction in predictions)}")
    mean_probability = np.mean([prediction.probability for prediction in predictions])
    print(f"  mean probability: {mean_probability:.2f}")
    correct_speakers = sum(
        scores.argmax() == label for (_, label), scores in speaker_scores.items()
    )
    print(f"  speakers, by summed log probabilities: {correct_speakers} of {len(speaker_scores)}")


def evaluate_unseen_accents(model: AccentModel, audio_directory: Path, known_tsv: Path) -> None:
    """Print how well the top probability separates unseen accents from those of `known_tsv`."""
    paths = find_audio(audio_directory)
    predictions = list(map_threads(lambda path: model.predict(read_audio(path))[0], paths))
    known_probabilities = np.array([float(row["probability"]) for row in read_tsv(known_tsv)])
    unseen_probabilities = np.array([prediction.probability for prediction in predictions])
    pairwise_differences = known_probabilities[:, None] - unseen_probabilities
    rejected_count = sum(prediction.accent == UNKNOWN_ACCENT for prediction in predictions)
    print(f"unseen accents: AUROC {np.mean(np.sign(pairwise_differences) + 1) / 2:.3f}")
    print(f"  unknown: {rejected_count} of {len(predictions)}")
    for threshold in _REJECTION_THRESHOLDS:
        unseen_percent = 100 * np.mean(unseen_probabilities < threshold)
        known_percent = 100 * np.mean(known_probabilities < threshold)
        print(
            f"  under {threshold}: {unseen_percent:.0f}% of unseen, {known_percent:.0f}% of known"
        )


def evaluate_non_speech(model: AccentModel, music_paths: list[Path]) -> None:
    """Print how many clips of silence, noise, beeps and music are classified as an accent."""
    rng = np.random.default_rng(0)
    times = np.arange(_SYNTHETIC_SECONDS * _SAMPLE_RATE_HZ) / _SAMPLE_RATE_HZ
    gains = list(np.geomspace(3, 9000, 20))
    clips_by_category = {
        "silence": [0 * times],
        "steady noise": [
            gain * generate_coloured_noise(_SYNTHETIC_SECONDS, _SAMPLE_RATE_HZ, rng)
            for gain in gains
        ],
        "bursts of noise": [
            gain
            * generate_coloured_noise(_SYNTHETIC_SECONDS, _SAMPLE_RATE_HZ, rng)
            * (times % rng.uniform(0.2, 2) < 0.15)
            for gain in gains
        ],
        "beeps": [
            gain * np.sin(rng.uniform(2e3, 1e4) * times) * (times % 0.5 < 0.3) for gain in gains
        ],
    }
    tracks = [read_audio(path).resample(_SAMPLE_RATE_HZ).samples[0] for path in music_paths]
    clips_by_category["whole tracks"] = tracks
    for clip_seconds in _MUSIC_CLIP_SECONDS:
        clip_length = clip_seconds * _SAMPLE_RATE_HZ
        clips_by_category[f"{clip_seconds} s of music"] = [
            track[start : start + clip_length]
            for track in tracks
            for start in range(0, len(track) - clip_length, _MUSIC_HOP_SECONDS * _SAMPLE_RATE_HZ)
        ]
    for category, clips in clips_by_category.items():
        signals = (Audio(clip.astype(np.float32)[None], _SAMPLE_RATE_HZ) for clip in clips)
        predictions = map_threads(lambda signal: model.predict(signal)[0], signals)
        accepted_count = sum(prediction.accent in model.accents for prediction in predictions)
        print(f"{category}: {accepted_count} of {len(clips)} classified as an accent")


def main() -> None:
    parser = argparse.ArgumentParser("benchmarks/run.sh other_speech", description=__doc__)
    parser.add_argument("model", type=Path, help="accent model directory")
    parser.add_argument("--other-text", type=Path, help="corpus with accent labels")
    parser.add_argument("--unseen", type=Path, help="audio directory of accents not in the model")
    parser.add_argument(
        "--predictions", type=Path, help="TSV from pyaccent train; default: MODEL.predictions.tsv"
    )
    parser.add_argument("--music", type=Path, nargs="+", help="music files")
    args = parser.parse_args()
    model = AccentModel.read(args.model)
    if args.other_text:
        evaluate_other_text(model, args.other_text)
    if args.unseen:
        known_tsv = args.predictions or Path(f"{args.model}.predictions.tsv")
        evaluate_unseen_accents(model, args.unseen, known_tsv)
    if args.music:
        evaluate_non_speech(model, args.music)


if __name__ == "__main__":
    main()

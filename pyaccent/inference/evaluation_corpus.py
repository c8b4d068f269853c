"""The utterances on which a model is evaluated: their selection, and their speakers' accents."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from pyaccent.accent.audit import audit_utterances
from pyaccent.corpora.labels import is_missing_label
from pyaccent.corpora.registry import CorpusKind, read_corpus
from pyaccent.data.directory import DataDir, Table, is_data_dir, read_tables
from pyaccent.data.ids import get_label_key
from pyaccent.data.recordings import list_recordings
from pyaccent.data.splits import SetName
from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.feat.fingerprint import find_matching_fingerprints
from pyaccent.inference.batch import map_utterances
from pyaccent.inference.classifier import AccentModel, SegmentScores
from pyaccent.io.audio_signal import AudioSignal
from pyaccent.runtime.jobs import Jobs

_MAX_CLASSIFIED_UTTERANCES = 10  # of each speaker


def read_evaluation_corpus(path: Path, kind: CorpusKind) -> DataDir:
    """Read a corpus of any kind, or a data directory that has `text` and `utt2spk` but no audio."""
    has_references = (path / "text").is_file() and (path / "utt2spk").is_file()
    if kind not in ("auto", "kaldi") or not has_references or is_data_dir(path):
        return read_corpus(path, kind)
    data, _ = read_tables(path)
    if unknown_ids := sorted(data.tables["text"].keys() - data.utt2spk.keys()):
        location = data.format_location("text", unknown_ids[0])
        raise PyaccentError(f"{location}: utt2spk has no line for this utterance. Add one.")
    data.metadata.setdefault("corpus", {"name": path.resolve().name, "kind": "kaldi"})
    return data


def select_subset(data: DataDir, set_name: SetName | None, fold: int | None) -> DataDir:
    """Return the speakers that the corpus assigns to `set_name` and `fold`. None selects all."""
    for unit, value in (("set", set_name), ("fold", fold)):
        if value is None:
            continue
        assignments = data.get_table(f"spk2{unit}")
        keys = [
            key for key, speaker in data.utt2spk.items() if assignments.get(speaker) == str(value)
        ]
        if not keys:
            available = format_truncated_list(sorted(set(assignments.values()))) or "none"
            raise PyaccentError(
                f"{data.path} has no {unit} {value}; it has {available}. Correct or omit --{unit}."
            )
        data = data.select_utterances(keys)
    return data


def find_training_speakers(data: DataDir, fingerprints: Collection[str], threads: int) -> set[str]:
    """Return the speakers of `data` who have a recording that matches one of `fingerprints`."""
    if not fingerprints:
        return set()
    audits = audit_utterances(data, Jobs(threads))
    speakers = [data.utt2spk[key] for key in audits]
    queries = [audit.fingerprint for audit in audits.values()]
    matches = find_matching_fingerprints(queries, sorted(fingerprints))
    return {speakers[index] for index, _ in matches}


def get_accent_labels(data: DataDir) -> Table:
    """Return the accent of each labelled utterance, or its region if the corpus has no accents."""
    labels = data.get_accents() or data.get_regions()
    return {key: label for key, label in labels.items() if not is_missing_label(label)}


def predict_speaker_accents(
    classifier: AccentModel,
    data: DataDir,
    corpus_labels: Iterable[str],
    channel: int | None,
    threads: int,
) -> tuple[Table, list[PyaccentError]]:
    """Return the predicted accents by speaker id, and the errors of unreadable audio.

    An accent is spelt as in `corpus_labels`, if one of those has the same `get_label_key`.
    """
    margin_offset = classifier.description.get("speech_leniency")

    def score_audio(audio: AudioSignal, thread_count: int) -> list[SegmentScores]:
        audio = audio if channel is None else audio.select_channel(channel)
        classifier.warn_of_narrow_band(audio)
        return list(classifier.score_channels(audio, "", thread_count, margin_offset).values())

    sample = data.select_utterances(
        key for keys in data.get_spk2utt().values() for key in keys[:_MAX_CLASSIFIED_UTTERANCES]
    )
    scores_by_speaker = defaultdict[str, list[SegmentScores]](list)
    failures = []
    for key, result in map_utterances(
        score_audio, list_recordings(sample), threads, classifier.rate
    ):
        if isinstance(result, PyaccentError):
            failures.append(result)
        else:
            scores_by_speaker[data.utt2spk[key]] += result
    spellings = {get_label_key(label): label for label in corpus_labels}
    accents = {}
    for speaker, scores in scores_by_speaker.items():
        accent = classifier.classify_segments(scores, "sum").accent
        if accent in classifier.accents:  # neither unknown nor no-speech
            accents[speaker] = spellings.get(get_label_key(accent), accent)
    return accents, failures

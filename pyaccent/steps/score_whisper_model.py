"""The step that measures a Whisper model's WER against the recipe's references."""

from __future__ import annotations

import functools
import itertools
import threading
from collections import defaultdict
from pathlib import Path
from typing import Annotated

from pyaccent.asr.score_dir import write_word_errors
from pyaccent.data.directory import DataDir, Table
from pyaccent.data.validation import read_data_dir
from pyaccent.errors import PyaccentError
from pyaccent.inference.batch import process_shards, split_into_shards
from pyaccent.inference.inputs import InputUtterance, list_data_utterances
from pyaccent.inference.transcriber import TranscriptionOptions
from pyaccent.inference.whisper import WhisperModel
from pyaccent.io.text import write_json, write_text_table
from pyaccent.lang.references import read_references
from pyaccent.lang.written_forms import expand_written_forms
from pyaccent.metrics.sclite import count_sclite_errors
from pyaccent.neural.checkpoint import fetch_checkpoint, get_public_model_name
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.resume import map_with_checkpoints
from pyaccent.runtime.step import step
from pyaccent.runtime.threads import group_into_batches

_UTTERANCES_PER_SHARD = 32

_load_model = functools.lru_cache(1)(WhisperModel)
_load_lock = threading.Lock()  # so that the threads share one copy of the weights


def score_whisper_model(
    name: Annotated[str, "Hugging Face id or directory of a Whisper model, stock or adapted"],
    data_dir: Annotated[Path, "data directory with audio and transcripts"],
    out_dir: Annotated[Path, "output scoring directory"],
    jobs: Jobs = Jobs(),
) -> None:
    """Transcribe a data directory with a Whisper model, and count the word errors.

    The references, the alignment and the output files are those of steps/score_lattices.sh, so the
    report can pair the two. `hyp` has Whisper's own text. A numeral, title or spelling in it is
    correct if Whisper's normaliser equates it with the reference's. The model gets the speaker ids,
    but no accent or gender labels.
    """
    source = fetch_checkpoint(name)
    score_checkpoint(source, data_dir, out_dir, jobs, model_name=get_public_model_name(name))


@step
def score_checkpoint(
    source: Path, data_dir: Path, out_dir: Path, jobs: Jobs, *, model_name: str
) -> None:
    """Score the model in `source`. This is the cached part of score_whisper_model."""
    data = read_data_dir(data_dir)
    references = read_references(data)
    transcribe = functools.partial(_transcribe_shard, str(source.absolute()))
    shards = _split_by_speaker(data.select_utterances(references))
    hypotheses: Table = {}
    try:
        for texts in map_with_checkpoints(jobs, transcribe, shards, f"Running {model_name}"):
            hypotheses |= texts
    finally:
        _load_model.cache_clear()
    write_text_table(out_dir / "hyp", {key: hypotheses[key] for key in references})
    errors = {
        key: count_sclite_errors(reference, expand_written_forms(hypotheses[key], reference))
        for key, reference in references.items()
    }
    write_word_errors(data, errors, out_dir)
    if "corpus" in data.metadata:
        write_json(out_dir / "corpus.json", data.metadata["corpus"])


def _split_by_speaker(data: DataDir) -> list[list[InputUtterance]]:
    """Return shards of whole speakers, since an adapted model selects an adapter for each."""
    utterances_by_speaker = defaultdict(list)
    for utterance in list_data_utterances(data):
        utterances_by_speaker[utterance.speaker].append(utterance)
    batches = group_into_batches(utterances_by_speaker.values(), len, _UTTERANCES_PER_SHARD)
    return [list(itertools.chain.from_iterable(batch)) for batch in batches]


def _transcribe_shard(model_dir: str, utterances: list[InputUtterance]) -> Table:
    with _load_lock:
        model = _load_model(model_dir)
    processor = model.make_processor(TranscriptionOptions())
    texts = {}
    for utterance, outcome in process_shards(
        processor, split_into_shards(processor, utterances), threads=1
    ):
        if isinstance(outcome, PyaccentError):
            raise outcome
        texts[utterance.name] = " ".join(transcript.text for transcript in outcome)
    return texts

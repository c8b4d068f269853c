"""The systems whose WER can be measured: a recogniser, or another system's stored hypotheses."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pyaccent.corpora.hypotheses import HypothesisEntry, HypothesisFile, read_hypotheses
from pyaccent.corpora.hypothesis_ids import match_hypotheses
from pyaccent.data.directory import DataDir, Table
from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.inference.batch import make_progress, process_shards, split_into_shards
from pyaccent.inference.classifier import FINGERPRINTS_FILE
from pyaccent.inference.inputs import list_data_utterances
from pyaccent.inference.transcriber import Transcriber, TranscriptionOptions
from pyaccent.io.text import read_text_table


@dataclass(frozen=True)
class SystemOutput:
    """A system's hypotheses for a corpus. An utterance without one has no key in `texts`."""

    texts: Table  # by utterance id, not normalised
    failures: list[PyaccentError] = field(default_factory=list)  # of transcription
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class RecogniserSystem:
    """A model that transcribes the corpus."""

    name: str
    model: Transcriber
    directory: Path | None  # of a model that pyaccent trained

    def read_fingerprints(self) -> set[str] | None:
        """Return the fingerprints of the training and dev audio, or None if it has no such file."""
        if self.directory and (self.directory / FINGERPRINTS_FILE).exists():
            return set(read_text_table(self.directory / FINGERPRINTS_FILE))
        return None

    def transcribe_corpus(self, data: DataDir, channel: int | None, threads: int) -> SystemOutput:
        """Transcribe the utterances of `data`, as `pyaccent transcribe` does a data directory."""
        processor = self.model.make_processor(TranscriptionOptions(), channel)
        shards = split_into_shards(processor, list_data_utterances(data))
        output = SystemOutput({})
        with make_progress("Transcribing", shards) as progress:
            for utterance, outcome in process_shards(processor, shards, threads, progress):
                if isinstance(outcome, PyaccentError):
                    output.failures.append(outcome)
                elif len(outcome) > 1:
                    location = data.format_location("utt2spk", utterance.name)
                    message = f"{location}: its channels carry different speech. Pass --channel."
                    output.failures.append(PyaccentError(message))
                else:
                    output.texts[utterance.name] = outcome[0].text
        if not output.texts:
            raise PyaccentError(f"{self.name} transcribed no utterance.\n{output.failures[0]}")
        return output


@dataclass(frozen=True)
class StoredSystem:
    """Hypotheses that were read from a file or a mapping, and matched to a corpus."""

    name: str
    output: SystemOutput
    omits_empty_hypotheses: bool

    @classmethod
    def read(
        cls, source: Path | Mapping[str, str], data: DataDir, channel: int | None
    ) -> StoredSystem:
        """Match `source` to the utterances of `data`. Raise PyaccentError if none matches."""
        if isinstance(source, Path):
            name = str(source)
            contents = read_hypotheses(source, data, channel)
        else:
            name = "hypotheses"
            contents = HypothesisFile([HypothesisEntry(name, *item) for item in source.items()])
        texts, unmatched_entries = match_hypotheses(contents.entries, data)
        unmatched_names = format_truncated_list([repr(item.name) for item in unmatched_entries], 3)
        if not texts:
            raise PyaccentError(
                f"{name}: no id matches exactly one utterance of {data.path}. It has "
                f"{unmatched_names or 'no hypotheses'}. Use the paths of the audio files, or "
                f"utterance ids such as '{min(data.utt2spk)}'."
            )
        output = SystemOutput(texts)
        if unmatched_entries:
            output.warnings.append(
                f"{name}: {len(unmatched_entries)} hypotheses are not scored, since their ids do "
                f"not match exactly one utterance of {data.path}: {unmatched_names}."
            )
        return cls(name, output, contents.omits_empty_hypotheses)

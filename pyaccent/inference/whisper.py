"""Transcription of whole recordings by a pretrained Whisper model."""

from __future__ import annotations

import bisect
import itertools
import math
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from pyaccent.diarisation.partitioner import Partitioner, SpeakerTurn, load_builtin_partitioner
from pyaccent.errors import PyaccentError
from pyaccent.inference.transcriber import Transcriber, TranscriptionOptions
from pyaccent.inference.transcript import (
    Transcript,
    TranscriptSegment,
    Word,
    find_skipped_intervals,
    format_speaker,
)
from pyaccent.inference.whisper_files import CLASSIFIER_DIRECTORY, WhisperDescription
from pyaccent.inference.whisper_guards import GuardedSearch, WindowTask
from pyaccent.inference.whisper_windows import (
    MAX_WINDOW_SECONDS,
    join_words,
    measure_activity,
    plan_windows,
)
from pyaccent.io.audio_signal import AudioSignal
from pyaccent.log import report_fraction_done
from pyaccent.neural.checkpoint import Checkpoint, fetch_checkpoint
from pyaccent.neural.encoder import ENCODER_SAMPLE_RATE
from pyaccent.neural.whisper_search import WhisperSearch
from pyaccent.neural.whisper_timing import TimedWord
from pyaccent.runtime.threads import count_usable_cores, map_threads

# The decoder reads all its weights for each token, so a thread decodes several windows at a time.
# Their keys and values take memory, so a batch is no longer than the longest recording, and fits in
# _MAX_BATCH_BYTES, unless that would leave it shorter than _MIN_BATCH_SECONDS.
_MIN_BATCH_SECONDS = 50
_MAX_BATCH_BYTES = 240 << 20
_MAX_SEGMENT_GAP_SECONDS = 2.0  # between the words of one segment


class WhisperModel(Transcriber):
    """The Whisper model `name`, a Hugging Face id or a directory, such as `pyaccent adapt` writes.

    `partitioner` is a partitioner directory, or a model that contains one, to find the speakers
    in place of the built-in partitioner. `adapter_path` is a LoRA adapter for all speech.
    """

    rate = ENCODER_SAMPLE_RATE
    batch_size = 64

    def __init__(
        self, name: str, partitioner: Path | None = None, adapter_path: Path | None = None
    ) -> None:
        self.partitioner = (
            _read_partitioner(partitioner) if partitioner else load_builtin_partitioner()
        )
        self.directory = fetch_checkpoint(name)
        self.description = WhisperDescription.read(self.directory)
        self._search = self._load_search(adapter_path)
        self._accent_searches: dict[str, WhisperSearch] = {}
        self._lock = threading.Lock()
        self._accent_selector = None
        if self.description.accent_adapters:
            from pyaccent.inference.whisper_accents import AccentSelector

            self._accent_selector = AccentSelector(self.directory / CLASSIFIER_DIRECTORY)
            self.pools_speakers = True

    def _load_search(self, adapter_path: Path | None) -> WhisperSearch:
        checkpoint = Checkpoint(self.directory, adapter_path)
        return WhisperSearch(checkpoint, self.description.padding_run_frames)

    def _get_search(self, accent: str) -> WhisperSearch:
        """Return the search with the adapter of `accent`, if it has one. It loads on first use."""
        if accent not in self.description.accent_adapters:
            return self._search
        with self._lock:
            if accent not in self._accent_searches:
                adapter_path = self.directory / self.description.accent_adapters[accent]
                self._accent_searches[accent] = self._load_search(adapter_path)
            return self._accent_searches[accent]

    def check_options(self, options: TranscriptionOptions) -> None:
        """Raise UsageError if the hotwords do not fit in the decoder's prompt."""
        self._search.make_prompt(options.hotwords)

    def _transcribe_mono_batch(
        self,
        signals: Sequence[AudioSignal],
        options: TranscriptionOptions,
        threads: int,
        speaker_ids: Sequence[str | None],
    ) -> list[Transcript]:
        threads = threads or count_usable_cores()
        threads_per_signal = max(1, threads // max(1, len(signals)))

        def plan_tasks(audio: AudioSignal) -> tuple[list[SpeakerTurn], list[WindowTask]]:
            turns = self.partitioner(
                audio, threads_per_signal, options.num_speakers, for_recognition=True
            )
            activity = measure_activity(audio, turns)
            return turns, [WindowTask(audio, activity, window) for window in plan_windows(activity)]

        plans = list(map_threads(plan_tasks, signals, threads))
        all_tasks = [task for _, tasks in plans for task in tasks]
        accents = [""] * len(all_tasks)
        if self._accent_selector:
            window_plans = [(turns, [task.window for task in tasks]) for turns, tasks in plans]
            accents = self._accent_selector.identify_accents(
                signals, speaker_ids, window_plans, threads
            )
        longest_seconds = max((sum(map(self._get_cost, tasks)) for _, tasks in plans), default=0)
        batch_seconds = min(longest_seconds, _MAX_BATCH_BYTES / self._search.bytes_per_second)
        batch_seconds = max(batch_seconds, _MIN_BATCH_SECONDS)
        all_words = self._decode_tasks(all_tasks, accents, options, batch_seconds, threads)

        transcripts = []
        remaining_words = iter(all_words)
        for audio, (turns, tasks) in zip(signals, plans, strict=True):
            windows = [task.window for task in tasks]
            words = join_words(windows, list(itertools.islice(remaining_words, len(tasks))))
            skipped = find_skipped_intervals(windows, audio.seconds)
            transcripts.append(
                Transcript(make_segments(words, turns), audio.seconds, skipped=skipped)
            )
        return transcripts

    def _decode_tasks(
        self,
        tasks: Sequence[WindowTask],
        accents: Sequence[str],
        options: TranscriptionOptions,
        batch_seconds: float,
        threads: int,
    ) -> list[list[TimedWord]]:
        """Return the words of each of `tasks`, decoded with the adapter of its accent."""
        indices_by_search = defaultdict[WhisperSearch, list[int]](list)
        for index, accent in enumerate(accents):
            indices_by_search[self._get_search(accent)].append(index)
        batches = []
        for search, indices in indices_by_search.items():
            guarded_search = GuardedSearch(search, options.hotwords, options.beam_size or 1)
            min_cost = batch_seconds / guarded_search.max_window_count
            costs = {index: max(min_cost, self._get_cost(tasks[index])) for index in indices}
            batches += [
                (guarded_search, batch)
                for batch in _divide_into_batches(costs, batch_seconds, threads)
            ]

        def decode_batch(batch: tuple[GuardedSearch, list[int]]) -> dict[int, list[TimedWord]]:
            guarded_search, indices = batch
            words = guarded_search.transcribe_windows([tasks[index] for index in indices])
            return dict(zip(indices, words, strict=True))

        words_by_index: dict[int, list[TimedWord]] = {}
        for batch_words in map_threads(decode_batch, batches, threads):
            words_by_index |= batch_words
            report_fraction_done(len(words_by_index) / len(tasks))
        return [words_by_index[index] for index in range(len(tasks))]

    def _get_cost(self, task: WindowTask) -> float:
        """Return the seconds that are encoded for `task`: its window, and the merged padding."""
        padding_seconds = MAX_WINDOW_SECONDS - task.window.seconds
        return task.window.seconds + padding_seconds / self.description.padding_run_frames


def _divide_into_batches(
    costs: Mapping[int, float], batch_seconds: float, threads: int
) -> Iterator[list[int]]:
    """Yield runs of the keys of `costs`, of about equal cost, in a multiple of `threads` runs."""
    total_cost = sum(costs.values())
    batch_count = threads * math.ceil(total_cost / batch_seconds / threads)
    batch_indices = {
        key: int((end - costs[key] / 2) * batch_count / total_cost)
        for key, end in zip(costs, itertools.accumulate(costs.values()), strict=True)
    }
    for _, batch in itertools.groupby(costs, batch_indices.__getitem__):
        yield list(batch)


def make_segments(
    words: Sequence[TimedWord], turns: Sequence[SpeakerTurn]
) -> list[TranscriptSegment]:
    """Group the sorted `words` by the turn nearest each, which may be far away or not exist.

    A segment spans its words. Speakers are numbered in the order of their first words.
    """
    boundaries = [(left.end + right.start) / 2 for left, right in itertools.pairwise(turns)]
    groups: list[tuple[int, list[Word]]] = []
    for word in words:
        turn_index = bisect.bisect(boundaries, word.midpoint)
        if (
            not groups
            or groups[-1][0] != turn_index
            or word.start - groups[-1][1][-1].end > _MAX_SEGMENT_GAP_SECONDS
            or word.end - groups[-1][1][0].start > MAX_WINDOW_SECONDS
        ):
            groups.append((turn_index, []))
        groups[-1][1].append(
            Word(word.text, round(word.start, 3), round(word.end, 3), round(word.probability, 3))
        )
    segments = []
    speaker_indices: dict[int, int] = {}
    for turn_index, group in groups:
        speaker = turns[turn_index].speaker if turns else 0
        gender = turns[turn_index].gender if turns else None
        label = format_speaker(speaker_indices.setdefault(speaker, len(speaker_indices)))
        segments.append(
            TranscriptSegment(group[0].start, group[-1].end, label, gender, None, group)
        )
    return segments


def _read_partitioner(directory: Path) -> Partitioner:
    for candidate in (directory, directory / "partitioner"):
        if (candidate / "partitioner.json").exists():
            return Partitioner.read(candidate)
    raise PyaccentError(
        f"{directory} has no partitioner. Give the output of steps/train_partitioner.sh, or a "
        "model directory that contains partitioner/."
    )

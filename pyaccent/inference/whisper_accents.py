"""Choosing an accent's adapter for each of Whisper's windows, from its speaker's speech."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from pyaccent.diarisation.partitioner import SpeakerTurn
from pyaccent.inference.classifier import AccentModel
from pyaccent.inference.whisper_windows import Window
from pyaccent.io.audio_signal import AudioSignal, AudioWriter
from pyaccent.io.text import read_json

_MAX_CLASSIFIED_SECONDS = 60  # of a named speaker's utterances

WindowPlan = tuple[Sequence[SpeakerTurn], Sequence[Window]]  # of one signal


class AccentSelector:
    """The classifier in `directory`, which is part of a verified model. Thread-safe."""

    def __init__(self, directory: Path) -> None:
        self._classifier = AccentModel(directory, read_json(directory / "model.json"))

    def identify_accents(
        self,
        signals: Sequence[AudioSignal],
        speaker_ids: Sequence[str | None],
        plans: Sequence[WindowPlan],
        threads: int,
    ) -> list[str]:
        """Return the accent of every window of the mono `signals`, in order.

        A named speaker gets one accent, from all their signals. Any other signal is diarised.
        """
        signals_by_speaker = defaultdict(list)
        for signal, speaker_id in zip(signals, speaker_ids, strict=True):
            signals_by_speaker[speaker_id].append(signal)
        speaker_accents = {
            speaker_id: self._identify_speaker(speaker_signals, threads)
            for speaker_id, speaker_signals in signals_by_speaker.items()
            if speaker_id is not None
        }
        accents: list[str] = []
        for signal, speaker_id, plan in zip(signals, speaker_ids, plans, strict=True):
            if speaker_id is None:
                accents += self._identify_windows(signal, plan, threads)
            else:
                accents += [speaker_accents[speaker_id]] * len(plan[1])
        return accents

    def _identify_speaker(self, signals: Sequence[AudioSignal], threads: int) -> str:
        rate = signals[0].rate
        writer = AudioWriter(1, rate, rate, "a speaker's audio", is_streamed=False)
        turns = []
        end = 0.0
        for signal in signals:
            if end < _MAX_CLASSIFIED_SECONDS:
                excerpt = signal.crop(0, min(signal.seconds, _MAX_CLASSIFIED_SECONDS))
                writer.write_signal(excerpt)
                turns.append(SpeakerTurn(end, end + excerpt.seconds, 0, ""))
                end += excerpt.seconds
        return self._classifier.classify_turns(writer.finish(), turns, threads)[0].accent

    def _identify_windows(
        self, signal: AudioSignal, plan: WindowPlan, threads: int
    ) -> Iterator[str]:
        """Yield the accent with the most speech in each window, or "" if it has no turn."""
        turns, windows = plan
        predictions = self._classifier.classify_turns(signal, turns, threads)
        for window in windows:
            seconds_by_accent = defaultdict[str, float](float)
            for turn in turns:
                overlap = min(turn.end, window.end) - max(turn.start, window.start)
                if overlap > 0:
                    seconds_by_accent[predictions[turn.speaker].accent] += overlap
            yield max(seconds_by_accent, key=seconds_by_accent.__getitem__, default="")

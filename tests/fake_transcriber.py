"""A transcriber with fixed words, for tests of the code around the recognisers."""

from pyaccent.errors import PyaccentError
from pyaccent.inference.transcriber import Transcriber
from pyaccent.inference.transcript import (
    Transcript,
    TranscriptSegment,
    Word,
    find_skipped_intervals,
    format_speaker,
)


class FakeTranscriber(Transcriber):
    """Returns GOOD EVENING for each of `num_speakers` (default: 1), and records its calls."""

    rate = 8000

    def __init__(self):
        self.batches = []  # the speaker ids of each batch
        self.options = None

    @property
    def signal_count(self):
        return sum(map(len, self.batches))

    def check_options(self, options):
        self.options = options

    def _transcribe_mono_batch(self, signals, options, threads, speaker_ids):
        self.batches.append(list(speaker_ids))
        return [self._transcribe_mono(signal, options, threads) for signal in signals]

    def _transcribe_mono(self, audio, options, threads):
        if audio.seconds < 1:
            raise PyaccentError("under 1 s of audio")
        segments = []
        for index in range(options.num_speakers or 1):
            start = 1.5 * index
            words = [
                Word("GOOD", start + 0.1, start + 0.5, 1.0),
                Word("EVENING", start + 0.5, start + 1.0, 1.0),
            ]
            speaker = format_speaker(index)
            segments.append(TranscriptSegment(start, start + 1.5, speaker, "f", None, words))
        decoded = [(segment.start, segment.end) for segment in segments]
        skipped = find_skipped_intervals(decoded, audio.seconds)
        return Transcript(segments, audio.seconds, skipped=skipped)


def install_fake_transcriber(monkeypatch):
    """Make `pyaccent transcribe` use one FakeTranscriber for any MODEL, and return it."""
    transcriber = FakeTranscriber()
    monkeypatch.setattr("pyaccent.cli.transcribe._load_transcriber", lambda *_: transcriber)
    return transcriber

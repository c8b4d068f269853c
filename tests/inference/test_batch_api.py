"""The batch methods of the Python interface, and the progress display. Speech is synthetic."""

import io
import logging
import sys
import threading
import time

import pytest

import pyaccent
from pyaccent import log
from tests.fake_transcriber import FakeTranscriber
from tests.support import ROOT, synthesise_speech, write_wav


@pytest.mark.parametrize("threads", [1, 3])
def test_classify_batch_equals_classify_and_continues_after_errors(threads):
    model = pyaccent.load_classifier(ROOT / "tests/accent/stored/1")
    path = write_wav("calls/a.wav")
    samples = synthesise_speech(3, "north"), 8000
    results = list(model.classify_batch(["calls", "missing", samples, ([0], 1)], threads=threads))
    assert [result.recording for result in results] == ["calls/a.wav", "missing", "2", "3"]
    assert results[0].result == model.classify(path)
    assert results[2].result == model.classify(samples)
    assert "input 3: " in str(results[3].error)
    with pytest.raises(pyaccent.PyaccentError, match="missing does not exist"):
        _ = results[1].result


def test_transcribe_batch_pools_speakers_and_keeps_the_input_order():
    model = FakeTranscriber()
    model.pools_speakers = True
    inputs = [(synthesise_speech(seconds=seconds), 8000) for seconds in (1, 2, 3, 4)]
    results = model.transcribe_batch(inputs, speakers=["x", None, "x", None], threads=1)
    assert [result.result.seconds for result in results] == [1, 2, 3, 4]
    assert model.batches == [["x", "x"], [None], [None]]


def test_an_interrupt_cancels_the_recordings_in_progress(monkeypatch):
    model = FakeTranscriber()
    both_started = threading.Barrier(2, timeout=30)
    finished_seconds = []

    def transcribe_slowly(audio, options, threads):
        both_started.wait()
        if audio.seconds == 1:
            raise KeyboardInterrupt
        for _ in range(3000):
            log.report_fraction_done(0.5)
            time.sleep(0.01)
        finished_seconds.append(audio.seconds)

    monkeypatch.setattr(model, "_transcribe_mono", transcribe_slowly)
    inputs = [(synthesise_speech(seconds=seconds), 8000) for seconds in (1, 2)]
    with pytest.raises(KeyboardInterrupt):
        list(model.transcribe_batch(inputs, threads=2))
    assert finished_seconds == []


@pytest.mark.parametrize("is_terminal", [False, True])
def test_time_left_follows_the_costs_and_the_fraction_done(monkeypatch, caplog, is_terminal):
    stderr = io.StringIO()
    stderr.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stderr)
    monkeypatch.setattr(log.time, "monotonic", lambda: now)
    caplog.set_level(logging.INFO, "pyaccent")
    now = 0
    with log.Progress("Transcribing", {"short": 1, "long": 3}, "recordings") as progress:
        now = 60
        progress.finish_items(["short"])
        now = 150
        with log.track_fraction_done(lambda done: progress.set_fraction_done(["long"], done)):
            log.report_fraction_done(0.5)
    output = stderr.getvalue() if is_terminal else caplog.text
    assert "Transcribing: 1/2 recordings (25%), 03:00 left" in output
    assert "Transcribing: 1/2 recordings (62%), 01:30 left" in output

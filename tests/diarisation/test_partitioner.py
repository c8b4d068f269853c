"""The built-in partitioner, on a conversation of synthetic voices that share one channel."""

import itertools
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyaccent.diarisation import clustering, models
from pyaccent.diarisation.partitioner import Partitioner, load_builtin_partitioner
from pyaccent.diarisation.repetition import estimate_unique_fraction
from pyaccent.errors import PyaccentError
from pyaccent.io.audio import read_audio
from pyaccent.io.audio_signal import Audio
from tests.support import ROOT

RATE = 8000
VOICES = "en-us+m2", "en-us+f4", "en-gb-scotland+m7", "en-us+f5"
TURN_VOICE_INDICES = 0, 1, 0, 2, 3, 1, 2, 0, 3, 2, 1, 3
PHRASES = (
    "Our revenue in the third quarter|The margin of the northern division|Demand for the product",
    "rose by a little more than we thought|fell sharply during August|was about as usual",
    "because shipping costs changed|although two factories closed|while the dollar was strong",
)


@pytest.fixture(scope="module")
def conversation(tmp_path_factory):
    """The audio, and each turn's (start, end, voice index)."""
    if not shutil.which("espeak-ng"):
        pytest.skip("espeak-ng is not installed")
    path = tmp_path_factory.mktemp("conversation") / "turn.wav"
    rng = np.random.default_rng(0)
    parts = []
    turns = []
    for voice_index in TURN_VOICE_INDICES:
        text = " ".join(rng.choice(phrase.split("|")) for phrase in PHRASES)
        subprocess.run(["espeak-ng", "-z", "-v", VOICES[voice_index], "-w", path, text], check=True)
        speech = read_audio(path, RATE).samples[0]
        parts += [np.zeros(round(rng.uniform(0.2, 1.5) * RATE)), speech]
        end = sum(map(len, parts)) / RATE
        turns.append((end - len(speech) / RATE, end, voice_index))
    samples = 0.5 * np.concatenate(parts)
    samples += rng.normal(0, 10, len(samples))
    return Audio(samples.astype("f4")[None], RATE), turns


def write_rttm(name, turns):
    lines = (
        f"SPEAKER call 1 {start:.2f} {end - start:.2f} <NA> <NA> {speaker} <NA> <NA>\n"
        for start, end, speaker in turns
    )
    Path(name).write_text("".join(lines))


def test_the_speakers_and_genders_of_a_conversation_are_found(conversation, require):
    require("sctk")
    audio, reference_turns = conversation
    turns = load_builtin_partitioner()(audio)
    write_rttm("reference", reference_turns)
    write_rttm("hypothesis", [(turn.start, turn.end, turn.speaker) for turn in turns])
    command = "sctk md-eval -c 0.25 -r reference -s hypothesis".split()
    report = subprocess.check_output(command, text=True)
    assert float(re.search(r"DIARIZATION ERROR = ([0-9.]+)", report)[1]) < 5
    assert {turn.speaker: turn.gender for turn in turns} == dict(enumerate("mfmf"))


@pytest.mark.parametrize("num_speakers", [1, 2, 4, 6])
def test_num_speakers_sets_the_speaker_count(conversation, num_speakers):
    turns = load_builtin_partitioner()(conversation[0], num_speakers=num_speakers)
    assert {turn.speaker for turn in turns} == set(range(num_speakers))


def test_repeating_a_recording_does_not_add_speakers(conversation):
    audio, _ = conversation
    # Each copy has another offset from the frames and windows.
    copies = [audio.samples[:, 137 * index :] for index in range(8)]
    turns = load_builtin_partitioner()(Audio(np.hstack(copies), RATE))
    assert len({turn.speaker for turn in turns}) == len(VOICES)


@pytest.mark.parametrize("copy_count", [1, 2, 5])
def test_the_unique_fraction_is_the_inverse_of_the_copy_count(copy_count):
    rng = np.random.default_rng(0)
    speaker_mean = rng.normal(0, 5, 16)
    frames = np.tile(speaker_mean + rng.normal(size=(4003, 16)), (copy_count, 1))
    cepstra = frames[: 4000 * copy_count].reshape(-1, 10, 16)
    fraction = estimate_unique_fraction(cepstra, np.arange(len(cepstra)))
    assert fraction == pytest.approx(1 / copy_count, abs=0.06)


def test_a_single_sentence_is_one_turn_for_recognition(conversation):
    audio, reference_turns = conversation
    for start, end, _ in reference_turns:
        sentence = audio.excerpt(start - 0.2, end + 0.2)
        (turn,) = load_builtin_partitioner()(sentence, for_recognition=True)
        assert (turn.start, turn.end) == (0, sentence.seconds)


def test_turns_do_not_depend_on_threads_or_block_sizes(conversation, monkeypatch):
    audio, _ = conversation
    expected = load_builtin_partitioner()(audio)
    monkeypatch.setattr(models, "_BLOCK_STEPS", 100)
    assert load_builtin_partitioner()(audio, threads=3) == expected
    monkeypatch.setattr(clustering, "_BLOCK_CLUSTERS", 8)
    turns = load_builtin_partitioner()(audio)
    assert [turn.speaker for turn in turns] == [turn.speaker for turn in expected]


def test_speech_without_pauses_is_cut_into_turns_of_at_most_30_seconds(conversation):
    audio, ((start, end, _), *_) = conversation
    monologue = Audio(np.tile(audio.excerpt(start, end).samples, 12), RATE)
    durations = [turn.end - turn.start for turn in load_builtin_partitioner()(monologue)]
    assert max(durations) <= 30 < sum(durations) == pytest.approx(monologue.seconds)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.floats(0, 60), st.floats(0, 12), st.none() | st.integers(1, 9))
def test_turns_are_ordered_and_those_for_recognition_cover_the_others(
    conversation, offset, seconds, num_speakers
):
    audio = conversation[0].excerpt(offset, offset + seconds)
    turns = load_builtin_partitioner()(audio, num_speakers=num_speakers)
    padded_turns = load_builtin_partitioner()(audio, 1, num_speakers, for_recognition=True)
    for result in turns, padded_turns:
        times = [0, *itertools.chain(*((turn.start, turn.end) for turn in result)), audio.seconds]
        assert times == sorted(times)
        assert all(turn.start < turn.end for turn in result)
    for turn in turns:
        overlaps = (
            min(turn.end, other.end) - max(turn.start, other.start) for other in padded_turns
        )
        assert sum(max(0, overlap) for overlap in overlaps) == pytest.approx(turn.end - turn.start)


@pytest.mark.parametrize("model", ["asr/stored/1", "asr/stored/3", "accent/stored/3"])
def test_a_stored_partitioner_of_gmms_opens_as_the_builtin_one(model):
    partitioner = Partitioner.read(ROOT / "tests" / model / "partitioner")
    assert partitioner.models is load_builtin_partitioner().models


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("partitioner.json", b"offsets", b"other", "partitioner.json is damaged"),
        ("partitioner.json", b'version": 2', b'version": 3', "Upgrade pyaccent"),
        ("weights.safetensors", b"dtype", b"other", "weights.safetensors is damaged"),
        ("weights.safetensors", b"embedder.1", b"embedder.9", "weights.safetensors is damaged"),
    ],
)
def test_a_damaged_partitioner_is_refused(name, old, new, message):
    path = shutil.copytree(models.BUILTIN_DIRECTORY, Path("partitioner")) / name
    path.write_bytes(path.read_bytes().replace(old, new, 1))
    with pytest.raises(PyaccentError, match=message):
        Partitioner.read(path.parent)

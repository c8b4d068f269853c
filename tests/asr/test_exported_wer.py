"""An exported recogniser is as accurate from audio as the recipe is from stored features."""

from pathlib import Path

import numpy as np
import pytest
import soundfile

import pyaccent
from pyaccent.asr.archives import read_transforms
from pyaccent.asr.recogniser import Recogniser, RecognitionOptions, SpeakerAdaptation
from pyaccent.asr.speech_data import SpeechData
from pyaccent.asr.system import GmmHmmSystem
from pyaccent.io.text import read_text_table
from pyaccent.lattice.paths import compute_viterbi_costs
from tests.asr.scoring import read_wer


@pytest.fixture(scope="module")
def model(shows_dir):
    return pyaccent.load_recogniser(shows_dir / "model")


def test_single_files_are_within_a_point_of_the_recipe(cli, shows_dir):
    cli("score-asr-model", shows_dir / "model", shows_dir / "test", "score")
    assert read_wer("score") <= read_wer(shows_dir / "sat/score") + 1
    assert (
        read_text_table(Path("score/hyp")).keys() == read_text_table(shows_dir / "test/text").keys()
    )


def test_a_data_directory_gets_the_words_of_the_recipe(model, shows_dir):
    transcripts = {
        item.recording: item.result for item in model.transcribe_batch(shows_dir / "test")
    }
    texts = {key: transcript.text for key, transcript in transcripts.items()}
    assert texts == read_text_table(shows_dir / "sat/score/hyp")
    assert {transcript.skipped_seconds for transcript in transcripts.values()} == {0}


def test_only_the_utterances_of_a_named_speaker_are_pooled(model, shows_dir):
    audio_paths = read_text_table(shows_dir / "test/wav.scp")
    paths = [audio_paths[key] for key in ("f4-0", "f4-1", "f4-2", "f4-3")]

    def transcribe_all(speakers):
        return [item.result for item in model.transcribe_batch(paths, speakers=speakers)]

    alone = [model.transcribe(path) for path in paths]
    assert transcribe_all(None) == alone
    assert transcribe_all(["a", "b", "b", "b"])[0] == alone[0]
    pooled = transcribe_all(["a"] * 4)
    assert [transcript.words for transcript in pooled] != [transcript.words for transcript in alone]


@pytest.mark.parametrize("gain", [1, 0.02])
def test_the_first_and_last_words_survive_a_fade_and_a_low_gain(model, shows_dir, gain):
    samples, rate = soundfile.read(read_text_table(shows_dir / "test/wav.scp")["m7-0"])
    ramp = np.geomspace(0.2, 1, rate // 2)
    samples[: len(ramp)] *= ramp
    samples[-len(ramp) :] *= ramp[::-1]
    words = model.transcribe((gain * samples, rate)).text.split()
    expected = read_text_table(shows_dir / "test/text")["m7-0"].upper().split()
    assert (words[0], words[-1]) == (expected[0], expected[-1])


def test_long_silence_is_skipped_and_reported(model, shows_dir):
    samples, rate = soundfile.read(read_text_table(shows_dir / "test/wav.scp")["m7-0"])
    transcript = model.transcribe((np.pad(samples, 10 * rate), rate))
    assert transcript.text == read_text_table(shows_dir / "test/text")["m7-0"].upper()
    assert 17 < transcript.skipped_seconds < 21


def test_adapting_to_one_sentence_raises_its_likelihood_above_the_mean_transform(asr_dir):
    system = GmmHmmSystem.read(asr_dir / "sat")
    training_transforms = list(read_transforms(asr_dir / "sat").values())
    np.testing.assert_allclose(system.mean_transform, np.mean(training_transforms, axis=0))
    data = SpeechData.open(asr_dir / "test")
    cmvn_locations = data.get_cmvn_locations(data.features)
    features = next(system.feature_pipeline.apply_to_utterances(data.features, cmvn_locations))
    recogniser = Recogniser(system, asr_dir / "sat/graph", RecognitionOptions())

    def compute_log_likelihood(transform):
        result = recogniser.decode_utterance(SpeakerAdaptation(system.model, transform), features)
        lattice = result.determinise_lattice()
        cost = compute_viterbi_costs(lattice, lattice.compute_arc_costs(1))[-1]
        return np.linalg.slogdet(transform[:, :-1])[1] - cost / len(features)

    transform = recogniser.adapt_to_speaker([features]).transform
    assert compute_log_likelihood(transform) > compute_log_likelihood(system.mean_transform) + 1

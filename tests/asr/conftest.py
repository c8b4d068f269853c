"""A small recogniser, trained once on sentences synthesised by espeak-ng. Tests only read it."""

import itertools
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from pyaccent.asr.speech_data import SpeechData
from pyaccent.asr.system import GmmHmmSystem
from pyaccent.corpora.demo import synthesise_utterance
from pyaccent.corpora.entries import CorpusEntry
from pyaccent.diarisation.music import find_installed_music
from pyaccent.io.text import read_text_table, write_tsv
from pyaccent.lang.directory import Lang
from tests.support import LOW_ACOUSTIC_SCALE_OPTION, get_kaldi_search_path, run_pyaccent, save_table

PHRASES = (
    "the nurse|my father|a young dancer|two teachers|the U.S. sailor",
    "bought|carried|asked for|read|found",
    "a glass of water|four books|a pear|a pair of shoes|some red cheese",
    "near the sea|on Thursday|to see you|before lunch",
)
VOICES = {"train": "m1 m2 m3 f1 f2 f3", "dev": "m4", "test": "m7 f4"}


@pytest.fixture(scope="session")
def asr_dir(tmp_path_factory):
    """A directory with train, dev, test, dict, lm, lang, and the systems mono, tri and sat.

    tri and sat each have graph/, and decode/ with the lattices of test.
    """
    asr_dir = tmp_path_factory.mktemp("asr")
    alternatives = [phrase.split("|") for phrase in PHRASES]
    sentences = [" ".join(phrases) for phrases in itertools.product(*alternatives)]
    shuffled_sentences = iter(np.random.default_rng(0).permutation(sentences))
    rows = []
    for set_name, voices in VOICES.items():
        take_count = 16 if set_name == "train" else 10
        for voice, take in itertools.product(voices.split(), range(take_count)):
            text = str(next(shuffled_sentences))
            path = Path(voice, f"{take}.wav")
            synthesise_utterance(
                asr_dir, (len(rows), CorpusEntry("", path, "american", voice, text))
            )
            rows.append([path, "american", voice, voice[0], set_name, text])
    write_tsv(asr_dir / "list.tsv", ["path", "accent", "speaker", "gender", "split", "text"], rows)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(asr_dir)
        run_pyaccent("prepare-corpus", "list.tsv", "all")
        run_pyaccent("make-asr-feats", "all", "feats")
        for set_name in VOICES:
            run_pyaccent("select-set", "feats", set_name, set_name)
        for line in (
            "prepare-dict train dict",
            "train-lm --order 3 dict dev train lm",
            "prepare-lang --lm lm dict lang",
            "train-mono --iters 10 --gaussians 300 train lang mono",
            "train-triphones --iters 6 --states 200 --gaussians 600 train lang mono tri",
            "train-triphones --iters 6 --states 200 --gaussians 600 --sat train lang tri sat",
            "make-graph lang tri tri/graph",
            f"decode-data {LOW_ACOUSTIC_SCALE_OPTION} tri/graph test tri tri/decode",
            "make-graph lang sat sat/graph",
            f"decode-data {LOW_ACOUSTIC_SCALE_OPTION} sat/graph test sat sat/decode",
        ):
            run_pyaccent(*line.split())
    return asr_dir


@pytest.fixture(scope="session")
def kaldi_inputs(asr_dir):
    """`asr_dir`, plus SET.ark (the models' input features) and SET.int (word ids) for Kaldi."""
    pipeline = GmmHmmSystem.read(asr_dir / "tri").feature_pipeline
    lang = Lang(asr_dir / "lang")
    for name in ("train", "test"):
        dataset = SpeechData.open(asr_dir / name)
        frames = pipeline.apply_to_utterances(
            dataset.features, dataset.get_cmvn_locations(dataset.features)
        )
        keys = [utterance.key for utterance in dataset.features.utterances]
        save_table(f"ark:{asr_dir}/{name}.ark", dict(zip(keys, frames, strict=True)))
        text = read_text_table(asr_dir / name / "text")
        save_table(
            f"ark,t:{asr_dir}/{name}.int",
            {key: lang.encode_transcript(text[key])[0] for key in keys},
        )
    return asr_dir


@pytest.fixture(scope="session")
def kaldi_system(kaldi, kaldi_inputs):
    """A directory with a model, tree, alignments and graph made by Kaldi's programs."""
    directory = kaldi_inputs / "by_kaldi"
    directory.mkdir()
    script = Path(__file__).with_name("kaldi_recipe.sh")
    process = subprocess.run(
        [script, kaldi_inputs / "lang", kaldi_inputs / "train.ark", kaldi_inputs / "train.int"],
        cwd=directory,
        env=os.environ | {"PATH": get_kaldi_search_path()},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr[-3000:]
    return directory


@pytest.fixture(scope="session")
def shows_dir(asr_dir):
    """`asr_dir`, plus shows/ of the test speakers, their diarisation/, and an exported model/."""
    music_option = f"--music={find_installed_music()}" if find_installed_music() else ""
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(asr_dir)
        for line in (
            "align-data test lang sat sat/ali_test",
            f"assemble-shows {music_option} test lang sat/ali_test shows",
            f"train-partitioner {music_option} train partitioner",
            "partition-shows shows partitioner diarisation",
            "score-lattices --consensus test lang sat/decode sat/score",
            "export-asr-model --mllr sat lang sat/graph sat/score partitioner model",
        ):
            run_pyaccent(*line.split())
    return asr_dir

"""Test data, decoding and scoring for the recogniser benchmarks, in the current directory."""

from __future__ import annotations

import shlex
from pathlib import Path

from benchmarks.speech import FRAMES_PER_SECOND
from benchmarks.timing import CommandMeasurement, measure_command
from pyaccent.asr.speech_data import SpeechData
from pyaccent.asr.system import GmmHmmSystem
from pyaccent.io.tables import read_integers, read_table, write_table
from pyaccent.io.text import read_text_table
from pyaccent.lang.directory import Lang
from pyaccent.lang.text import normalise_text
from pyaccent.metrics.wer import WordErrors

# The defaults of Kaldi's steps/decode.sh.
KALDI_DECODE_OPTIONS = (
    "--max-active=7000 --beam=13 --lattice-beam=6 --acoustic-scale=0.083333 --allow-partial=true"
)


def prepare_asr_data_dirs(corpus_directory: Path) -> None:
    """Write the data directories train, dev and test, with 13-dimensional PLP features."""
    measure_command(f"pyaccent prepare-corpus {shlex.quote(str(corpus_directory))} all")
    measure_command("pyaccent make-asr-feats --pitch=false all feats")
    for name in ("train", "dev", "test"):
        measure_command(f"pyaccent select-set feats {name} {name}")


def write_test_features(model_directory: Path, utterance_count: int) -> float:
    """Write test.ark: the model's input features for about `utterance_count` test utterances.

    The utterances are evenly spaced in the test set. Returns their duration in seconds.
    """
    test_set = SpeechData.open(Path("test"))
    system = GmmHmmSystem.read(model_directory)
    matrices = system.feature_pipeline.apply_to_utterances(
        test_set.features, test_set.get_cmvn_locations(test_set.features)
    )
    utterances = test_set.features.utterances
    stride = max(1, len(utterances) // utterance_count)
    frame_count = 0
    with write_table("ark:test.ark") as write_record:
        for index, (utterance, matrix) in enumerate(zip(utterances, matrices, strict=True)):
            if index % stride == 0:
                write_record(utterance.key, matrix)
                frame_count += len(matrix)
    return frame_count / FRAMES_PER_SECOND


def measure_decoding(
    side: str, model_directory: Path, graph_directory: Path
) -> tuple[CommandMeasurement, float]:
    """Decode test.ark into SIDE.lat, where `side` is kaldi or pyaccent. Also returns the WER."""
    program = "pyaccent gmm-latgen-faster" if side == "pyaccent" else "gmm-latgen-faster"
    measurement = measure_command(
        f"{program} {KALDI_DECODE_OPTIONS} {model_directory}/final.mdl {graph_directory}/HCLG.fst "
        f"ark:test.ark ark:{side}.lat"
    )
    return measurement, compute_best_path_wer(f"ark:{side}.lat", graph_directory)


def compute_best_path_wer(lattice_rspecifier: str, lang_directory: Path) -> float:
    """Return the WER of the lattices' best paths at LM weight 20, against test/text."""
    rspecifier = shlex.quote(lattice_rspecifier)
    measure_command(f"lattice-best-path --acoustic-scale=0.05 {rspecifier} ark:words")
    word_symbols = Lang(lang_directory).words
    references = read_text_table(Path("test/text"))
    total_errors = WordErrors()
    for key, word_ids in read_table("ark:words", read_integers):
        hypothesis = [word_symbols[word_id] for word_id in word_ids]
        total_errors += WordErrors.from_transcripts(normalise_text(references[key]), hypothesis)
    return total_errors.rate

"""Runs every Numba kernel once, so that set-up compiles and caches them before any command runs."""

import logging
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import soundfile

from pyaccent.cli.main import run_command
from pyaccent.diarisation.viterbi import find_best_labels
from pyaccent.gmm.model import DiagGmm
from pyaccent.gmm.scorer import GmmScorer
from pyaccent.log import logger
from pyaccent.metrics.sclite import count_sclite_errors
from pyaccent.neural.whisper_attention import FrameAttention
from pyaccent.neural.whisper_timing import find_timed_words
from pyaccent.neural.whisper_token_cache import NO_PARENT, TokenCache

_SAMPLE_RATE_HZ = 16000
_AMPLITUDE_BY_SECOND = [0.001, 0.1, 0.1, 0.1, 0.1, 0.1, 0.001]  # a burst between two pauses

# These train a recogniser on one utterance of noise, which calls the same kernels as speech does.
_CORPUS_FILES = {"lexicon": "A a\nB b\n", "text": "u A B\n", "wav.scp": "u u.wav\n"}
_COMMAND_LINES = """\
make-asr-feats . data
prepare-dict --lexicon=lexicon data dict
train-lm dict data data lm
prepare-lang --lm=lm dict lang
train-mono --iters=1 data lang mono
train-triphones --iters=1 --sat=true data lang mono sat
make-denlats data lang sat denlats
train-mmi --iters=1 data lang sat denlats mmi
make-graph lang sat graph
decode-data --mllr=true graph data sat decode
score-lattices --consensus=true data lang decode score
label-groups --regions=false data groups"""


def compile_kernels() -> None:
    """Call each kernel on a tiny input. Exit with the status of any command that fails."""
    # The commands do not reach the kernels of sparse posteriors, sclite and the partitioner.
    separated_gmm = DiagGmm(np.full(10, 0.1), 10.0 * np.arange(10)[:, None], np.ones((10, 1)))
    GmmScorer([separated_gmm]).accumulate_stats([(np.zeros((1, 1), np.float32), None, None)])
    count_sclite_errors(["(A)"], ["A"])
    find_best_labels(np.zeros((1, 1)), 0.0)
    _run_whisper_kernels()

    logger.addFilter(lambda record: record.levelno >= logging.ERROR)
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        for name, text in _CORPUS_FILES.items():
            Path(name).write_text(text)
        amplitudes = np.repeat(_AMPLITUDE_BY_SECOND, _SAMPLE_RATE_HZ)
        soundfile.write("u.wav", np.random.default_rng(0).normal(0, amplitudes), _SAMPLE_RATE_HZ)
        for command_line in _COMMAND_LINES.splitlines():
            if exit_status := run_command(command_line.split()):
                raise SystemExit(exit_status)


def _run_whisper_kernels() -> None:
    """Call the kernels of Whisper's attention and word times, which need no checkpoint."""
    projections = np.ones((1, 3), np.float32)
    attention = FrameAttention([np.ones(1)], head_count=1, head_dim=1)
    attention.store_key_values(0, projections)
    attention.attend(projections, np.array([0, 1]))
    token_cache = TokenCache(layer_count=1, head_count=1, head_dim=1)
    token_cache.add_entries([NO_PARENT])
    token_cache.attend(0, projections)
    list(find_timed_words([], [], np.ones((1, 1, 1), np.float32), str))


if __name__ == "__main__":
    compile_kernels()

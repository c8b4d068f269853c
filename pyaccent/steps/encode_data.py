"""Store a pretrained encoder's hidden states for each utterance."""

from __future__ import annotations

import functools
from pathlib import Path
from typing import Annotated

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.data.recordings import Recording, list_recordings
from pyaccent.data.validation import read_data_dir
from pyaccent.frontend.channels import find_speech_channels
from pyaccent.frontend.encoding import compute_hidden_states
from pyaccent.frontend.feature_archive import AsrFeatureDataDir
from pyaccent.frontend.frontends import AsrFrontendOptions
from pyaccent.io.records import CompressedMatrix
from pyaccent.io.tables import write_archive
from pyaccent.neural.encoder import Encoder
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.resume import map_with_checkpoints
from pyaccent.runtime.step import copy_output, step

_SPEECH_FEATURE_COMPRESSION = 2  # Kaldi's kSpeechFeature: one byte per value


@step
def encode_data(
    data_dir: AsrFeatureDataDir,
    encoder_dir: Annotated[Path, "output of steps/prepare_encoder.sh"],
    out_dir: Annotated[Path, "output directory, for layers.ark, layers.scp and the encoder"],
    jobs: Jobs = Jobs(),
) -> None:
    """Run a pretrained encoder on each utterance, and store its hidden states in layers.ark.

    Each matrix is compressed, and has 50 rows per second with the encoder's layers concatenated.
    """
    encoder = Encoder(encoder_dir)
    sample_rate = AsrFrontendOptions.read(data_dir).sample_rate
    encode_recording = functools.partial(_encode_recording, encoder, sample_rate)
    with write_archive(out_dir / "layers.ark") as write_matrix:
        all_recordings = list_recordings(read_data_dir(data_dir))
        for results in map_with_checkpoints(jobs, encode_recording, all_recordings, "Encoding"):
            for key, hidden_states in results:
                matrix = CompressedMatrix(
                    hidden_states.astype(np.float32), _SPEECH_FEATURE_COMPRESSION
                )
                write_matrix(key, matrix)
    copy_output(encoder_dir, out_dir / "encoder")


def _encode_recording(
    encoder: Encoder, sample_rate: int, recording: Recording
) -> list[tuple[str, Floats]]:
    """Return each utterance's key and hidden states, in float16 to halve the checkpoint's size."""
    results = []
    for key, audio in recording.read_utterances():
        mono_audio = audio.select_channel(find_speech_channels(audio)[0]).resample(sample_rate)
        results.append((key, compute_hidden_states(encoder, mono_audio).astype(np.float16)))
    return results

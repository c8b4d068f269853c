"""Phonotactic embeddings: unigram and bigram frequencies of the phones decoded by a phone loop."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from pyaccent.arrays import Floats
from pyaccent.asr.phone_recognition import decode_phones, get_base_phone_name, get_phone_names
from pyaccent.asr.system import GmmHmmSystem
from pyaccent.decoder.search import LatticeDecoder
from pyaccent.frontend.augment import CropPlan
from pyaccent.frontend.frontends import AsrFrontend, AsrFrontendOptions
from pyaccent.fst.model import read_fst
from pyaccent.io.audio_signal import Audio
from pyaccent.io.tables import read_file

PHONE_LOOP_FILE = "phone_loop"


class PhonotacticExtractor:
    """The `EmbeddingExtractor` for the output of steps/prepare_phone_loop.sh."""

    method = "phonotactic"
    default_penalty = 1.5
    has_multiple_rows = False
    is_expensive = False
    crop_plan = CropPlan(
        min_seconds=2.0, max_seconds=30.0, copies=3, max_minutes=40, weight_fraction=0.6
    )

    def __init__(self, directory: Path) -> None:
        self._system = GmmHmmSystem.read(directory)
        self._frontend = AsrFrontend(AsrFrontendOptions.read(directory))
        graph = read_file(directory / PHONE_LOOP_FILE, read_fst)
        self._decoder = LatticeDecoder(graph, self._system.model.transition_model)
        names = get_phone_names(self._system)
        base_names = [
            get_base_phone_name(names.get(phone, names[1])) for phone in range(max(names) + 1)
        ]
        self._base_phones, self._base_index_by_phone = np.unique(base_names, return_inverse=True)

    def __str__(self) -> str:
        return f"1-grams and 2-grams of {len(self._base_phones)} phones"

    def __call__(self, audio: Audio, features: Floats, threads: int = 1) -> Floats:
        """Return one row: the frame count, then the square roots of the n-gram frequencies.

        The square root equalises the variances of common and rare n-grams.
        """
        cepstra = self._frontend(audio)[0]
        asr_features = self._system.feature_pipeline(
            cepstra, self._frontend.compute_speech_cmvn_stats(cepstra)
        )
        phone_ids = decode_phones(self._decoder, self._system.model, asr_features)
        unigram_ids = self._base_index_by_phone[phone_ids]
        phone_count = len(self._base_phones)
        bigram_ids = phone_count + phone_count * unigram_ids[:-1] + unigram_ids[1:]
        ngram_ids = np.append(unigram_ids, bigram_ids)
        counts = np.bincount(ngram_ids, minlength=phone_count + phone_count**2)
        frequencies = counts / max(len(unigram_ids), 1)
        return np.append(len(features), np.sqrt(frequencies))[None].astype(np.float32)

"""The training and dev sets of an adaptation. No speaker is in both."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pyaccent.corpora.registry import get_importer
from pyaccent.data.directory import DataDir, Table
from pyaccent.data.splits import (
    assign_sets_by_fold,
    get_speaker_folds,
    renumber_folds_from_one,
    select_dev_speakers,
    select_set_speakers,
)
from pyaccent.errors import PyaccentError
from pyaccent.log import logger

_MAX_DEV_UTTERANCES = 500
# A small corpus gives up to this fraction to reach that many, since fewer cannot show a gain.
_MIN_DEV_UTTERANCES = 60
_SMALL_CORPUS_DEV_FRACTION = 0.2


def split_corpus(
    data: DataDir, fold: int, dev_fraction: float, seed: int
) -> tuple[DataDir, DataDir]:
    """Return the transcribed training and dev utterances. Neither has any of a test set.

    A `fold` other than 0 is the test set. `dev_fraction` applies if the corpus has no dev set.
    """
    spk2set = dict.fromkeys(data.utt2spk.values(), "train") | data.get_table("spk2set")
    if fold:
        spk2fold = {speaker: str(number) for speaker, number in get_speaker_folds(data).items()}
        spk2set = assign_sets_by_fold(renumber_folds_from_one(spk2fold), fold)
    spk2person = data.get_table("spk2person")
    data = _select_transcribed(data, spk2set)
    keys = sorted(data.utt2spk)

    min_fraction = min(_SMALL_CORPUS_DEV_FRACTION, _MIN_DEV_UTTERANCES / len(keys))
    dev_fraction = min(max(dev_fraction, min_fraction), _MAX_DEV_UTTERANCES / len(keys))
    speakers = set(data.utt2spk.values())
    if {spk2set[speaker] for speaker in speakers} != {"train", "dev"}:
        importer = get_importer(data.metadata.get("corpus", {}).get("kind", ""))
        dev_speakers = select_dev_speakers(data, dev_fraction, seed, importer.split_by_recording)
        spk2set |= dict.fromkeys(speakers, "train") | dict.fromkeys(dev_speakers, "dev")
    train_keys, dev_keys = (
        {key for key in keys if data.utt2spk[key] in set_speakers}
        for set_speakers in (
            select_set_speakers(spk2set, spk2person, "train"),
            select_set_speakers(spk2set, spk2person, "dev"),
        )
    )
    if not (train_keys and dev_keys):
        logger.warning(
            "no accent has two speakers, so the dev set is some utterances of the training "
            "speakers. Its WER says nothing about other speakers."
        )
        dev_count = max(1, round(dev_fraction * len(keys)))
        dev_keys = set(np.random.default_rng(seed).choice(keys, dev_count, replace=False).tolist())
        train_keys = set(keys) - dev_keys
    train_data, dev_data = data.select_utterances(train_keys), data.select_utterances(dev_keys)
    for name, subset in (("Training", train_data), ("Dev", dev_data)):
        speaker_count = len(subset.get_spk2utt())
        logger.info(
            "%s set: %d utterances of %d speakers.", name, len(subset.utt2spk), speaker_count
        )
    return train_data, dev_data


def _select_transcribed(data: DataDir, spk2set: Table) -> DataDir:
    """Return the utterances that have a transcript and are not in the test set."""
    transcripts = data.get_table("partial_text") | data.get_table("text")
    keys = [
        key
        for key, speaker in data.utt2spk.items()
        if key in transcripts and spk2set[speaker] != "test"
    ]
    if len(keys) < 2:
        raise PyaccentError(
            f"{data.path} has {len(keys)} transcribed utterances outside a test set, and adapting "
            "needs one to train on and one for dev. Add a column 'text' to its table, or a .txt "
            "file beside each recording; split a single recording with a `segments` file."
        )
    if len(keys) < len(data.utt2spk):
        left_out_count = len(data.utt2spk) - len(keys)
        logger.info(
            "Leaving out %d utterances: any test set, and untranscribed ones.", left_out_count
        )
    data = data.drop_tables(["partial_text"])
    return replace(data, tables=data.tables | {"text": transcripts}).select_utterances(keys)

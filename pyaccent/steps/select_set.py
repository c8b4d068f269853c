"""Copy the train, dev or test set of a prepared corpus to its own data directory."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pyaccent.data.splits import (
    FoldOption,
    SetName,
    assign_sets_and_folds,
    assign_sets_by_fold,
    renumber_folds_from_one,
    select_set_speakers,
)
from pyaccent.data.validation import read_data_dir
from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.log import logger
from pyaccent.runtime.step import uncached_step


@uncached_step
def select_set(
    data_dir: Annotated[Path, "the data directory of the whole corpus, from prepare_corpus"],
    name: Annotated[SetName, "the set to select"],
    out_dir: Annotated[Path, "the data directory to write"],
    *,
    fold: FoldOption = 0,
) -> None:
    """Copy the training, dev or test speakers of a prepared corpus."""
    data = read_data_dir(data_dir)
    if "spk2set" not in data.tables or "spk2fold" not in data.tables:
        data = assign_sets_and_folds(data, seed=0)
    data.tables["spk2fold"] = renumber_folds_from_one(data.tables["spk2fold"])
    spk2set = assign_sets_by_fold(data.tables["spk2fold"], fold) if fold else data.tables["spk2set"]
    speakers = select_set_speakers(spk2set, data.get_table("spk2person"), name)
    selected = data.select_utterances(
        utterance for utterance, speaker in data.utt2spk.items() if speaker in speakers
    )
    if not selected.utt2spk:
        raise PyaccentError(
            f"no speaker is left for the {name} set. Add speakers: an accent needs three, to have "
            "one each in train, dev and test."
        )
    selected.tables["spk2set"] = dict.fromkeys(selected.utt2spk.values(), name)
    selected.write(out_dir)
    speaker_count = len(selected.tables["spk2set"])
    logger.info("%s: %d utterances of %d speakers.", name, len(selected.utt2spk), speaker_count)
    missing_accents = sorted(
        set(data.get_accents().values()) - set(selected.get_accents().values())
    )
    if missing_accents:
        logger.warning(
            "the %s set has no speaker of %s.", name, format_truncated_list(missing_accents)
        )

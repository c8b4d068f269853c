"""The step that estimates pronunciation and silence probabilities from alignments."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

from pyaccent.asr.pronunciation_counts import (
    count_pronunciations,
    estimate_dictionary_probabilities,
)
from pyaccent.asr.shards import TrainingSet
from pyaccent.asr.system import GmmHmmSystem
from pyaccent.lang.dictionary import Dictionary
from pyaccent.log import logger
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step


@step
def estimate_pron_probs(
    data_dir: Annotated[Path, "data directory with features and transcripts"],
    dict_dir: Annotated[Path, "dictionary directory, from steps/prepare_dict.sh"],
    lang_dir: Annotated[Path, "lang directory, from steps/prepare_lang.sh"],
    ali_dir: Annotated[Path, "model directory with alignments of <data-dir>"],
    out_dir: Annotated[Path, "output dictionary directory"],
    jobs: Jobs = Jobs(),
) -> None:
    """Copy a dictionary, with pronunciation and silence probabilities estimated from alignments.

    Counts are add-one smoothed, and each word's most frequent pronunciation gets probability 1.
    """
    dictionary = Dictionary.read(dict_dir)
    transition_model = GmmHmmSystem.read(ali_dir).model.transition_model
    with TrainingSet.open(data_dir, lang_dir, out_dir, jobs) as training_set:
        training_set.lang.require_same_phones(ali_dir)
        training_set.read_alignments(ali_dir, transition_model)
        counts = count_pronunciations(training_set, transition_model)
    dictionary = estimate_dictionary_probabilities(dictionary, counts)
    dictionary.write(out_dir)
    logger.info("Silence follows %.0f%% of words.", 100 * dictionary.silence_probability)

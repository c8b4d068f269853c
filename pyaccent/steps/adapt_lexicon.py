"""The step that learns a pronunciation dictionary for each accent."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

from pyaccent.asr.lexicon_adaptation import (
    build_candidate_pronunciations,
    count_phone_confusions,
    estimate_accent_lexicon,
)
from pyaccent.asr.map_adaptation import group_speakers
from pyaccent.asr.phone_recognition import compile_phone_loop
from pyaccent.asr.pronunciation_counts import count_pronunciations
from pyaccent.asr.shards import TrainingSet
from pyaccent.asr.substitutions import find_substitution_rules, format_substitution_table
from pyaccent.asr.system import GmmHmmSystem
from pyaccent.asr.training_passes import align_training_set
from pyaccent.decoder.search import LatticeDecoder
from pyaccent.io.report_tables import write_report_tables
from pyaccent.io.text import write_json
from pyaccent.lang.dictionary import Dictionary
from pyaccent.log import logger
from pyaccent.options import require_between
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step


@dataclass(frozen=True)
class LexiconOptions:
    rules: Annotated[int, "maximum number of substitution rules per accent"] = 8
    least_probability: Annotated[
        float, "minimum probability of a new pronunciation, relative to its word's best"
    ] = 0.2

    def __post_init__(self) -> None:
        require_between(self, 0, 100, "rules")
        require_between(self, 0, 1, "least_probability", exclusive_minimum=True)


@step
def adapt_lexicon(
    data_dir: Annotated[Path, "data directory with features and transcripts"],
    dict_dir: Annotated[Path, "dictionary directory, from steps/prepare_dict.sh"],
    lang_dir: Annotated[Path, "lang directory, from steps/prepare_lang.sh"],
    model_dir: Annotated[Path, "model directory with alignments of <data-dir>"],
    out_dir: Annotated[Path, "output directory, with a numbered dictionary for each accent"],
    options: LexiconOptions,
    jobs: Jobs = Jobs(),
) -> None:
    """Learn each accent's phone substitutions and dictionary, for steps/make_accent_graphs.sh.

    The output of a phone loop is compared with the aligned phones. Substitutions that are specific
    to an accent, listed in substitutions.tsv, generate candidate pronunciations. The data is then
    realigned with all candidates, and each accent keeps those that its speakers used.
    """
    system = GmmHmmSystem.read(model_dir)
    dictionary = Dictionary.read(dict_dir)
    transition_model = system.model.transition_model
    with TrainingSet.open_aligned(
        data_dir, lang_dir, system, model_dir, out_dir, jobs
    ) as training_set:
        lang = training_set.lang
        speakers_by_accent = {
            group.accent: speakers
            for group, speakers in group_speakers(training_set.speech_data, "accent").items()
        }
        speaker_to_accent = {
            speaker: accent
            for accent, speakers in speakers_by_accent.items()
            for speaker in speakers
        }
        phone_decoder = LatticeDecoder(compile_phone_loop(system, out_dir), transition_model)
        confusions = training_set.sum_over_shards(
            "Recognising phones",
            count_phone_confusions,
            phone_decoder,
            system.model,
            lang,
            speaker_to_accent,
        )
        rules_by_accent = find_substitution_rules(confusions, options.rules)

        all_rules = [rule for rules in rules_by_accent.values() for rule in rules]
        candidates = build_candidate_pronunciations(dictionary.lexicon, all_rules, lang)
        align_training_set(training_set, system.model, system.tree, candidates)

        original_count = sum(map(len, dictionary.lexicon.values()))
        for number, (accent, speakers) in enumerate(speakers_by_accent.items(), 1):
            rules = rules_by_accent.get(accent, [])
            counts = count_pronunciations(training_set, transition_model, speakers)
            lexicon = estimate_accent_lexicon(
                dictionary.lexicon, rules, counts.by_pronunciation, options.least_probability
            )
            accent_dir = out_dir / str(number)
            accent_dir.mkdir()
            replace(dictionary, lexicon=lexicon).write(accent_dir)
            added_count = sum(map(len, lexicon.values())) - original_count
            logger.info("%s: %d rules, %d new pronunciations.", accent, len(rules), added_count)
    write_json(out_dir / "accents.json", list(speakers_by_accent))
    header, rows = format_substitution_table(rules_by_accent, confusions)
    write_report_tables(
        out_dir, {"substitutions": ("Phone substitutions of each accent", header, rows)}
    )

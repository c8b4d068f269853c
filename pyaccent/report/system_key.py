"""What the name of each of the recipe's systems means. docs/systems.md has the details."""

from __future__ import annotations

import re
from typing import NamedTuple


class SystemEntry(NamedTuple):
    description: str
    technique: str = ""  # what it adds to its baseline; if empty, the conclusions omit it
    baseline: str = ""  # of a classifier; a recogniser's is in its .row file


# Each key is a regular expression for a system's name. Its groups fill the description's fields.
_CLASSIFIERS = {
    "ml": SystemEntry("A GMM for each accent, trained by maximum likelihood."),
    "ml_hlda": SystemEntry("The same on features projected by HLDA.", "HLDA", "ml"),
    "mmi_hlda": SystemEntry(
        "Those GMMs after maximum mutual information (MMI) training.", "MMI training", "ml_hlda"
    ),
    "gt_mmi_ad": SystemEntry(
        "Gaussian tokenisation alone: n-grams of Gaussian indices, from each accent's MMI GMM."
    ),
    "gt_ml_ad": SystemEntry("gt_mmi_ad with maximum-likelihood GMMs."),
    "gt_ml_ai": SystemEntry("gt_mmi_ad with one accent-independent GMM."),
    "gt_mmi_units": SystemEntry("gt_mmi_ad on SentencePiece units of the indices."),
    "gt_mmi_hlda": SystemEntry(
        "mmi_hlda interpolated with gt_mmi_ad: the paper's best system.",
        "Gaussian tokenisation",
        "mmi_hlda",
    ),
    "supervector": SystemEntry(
        "A linear classifier on GMM supervectors.", "Supervectors", "gt_mmi_hlda"
    ),
    "phonotactic": SystemEntry(
        "A linear classifier on the n-grams of recognised phones.", "Phone n-grams", "gt_mmi_hlda"
    ),
    "encoder": SystemEntry(
        "A linear classifier on a pretrained encoder's hidden layers.",
        "A pretrained encoder",
        "gt_mmi_hlda",
    ),
    "fusion": SystemEntry(
        "The combination of classifiers that is best on dev.", "Fusion", "gt_mmi_hlda"
    ),
    r"(ml|ml_hlda|mmi_hlda)_(\d+)": SystemEntry("{} with {} Gaussians."),
    r"mmi_hlda_(\d+)_e(.+)": SystemEntry("mmi_hlda with {} Gaussians, and E = {}."),
    r"gt_(\d+)_(\d+)gram_ad": SystemEntry("gt_ml_ad with {} Gaussians and {}-grams."),
    r"gt_(\d+)_(\d+)gram_ai": SystemEntry("gt_ml_ai with {} Gaussians and {}-grams."),
    r"gt_(\d+)_mmi_(\d+)gram_ad": SystemEntry("gt_mmi_ad with {} Gaussians and {}-grams."),
}
_RECOGNISERS = {
    "tri": SystemEntry("Tied-state triphone GMM-HMMs, trained by maximum likelihood."),
    "pitch": SystemEntry("The same with pitch features.", "Pitch features"),
    "sat": SystemEntry(
        "Speaker adaptive training (SAT) with fMLLR, and pronunciation probabilities.", "SAT"
    ),
    "hlda": SystemEntry("SAT on an HLDA projection of spliced frames.", "HLDA of spliced frames"),
    "speed": SystemEntry("The same, trained at several speeds.", "Speed perturbation"),
    "encoder_feats": SystemEntry(
        "Triphones on a pretrained encoder's hidden layers.", "Encoder features"
    ),
    "decoder": SystemEntry(
        "encoder_feats, with its lattices rescored by Whisper's decoder.", "Whisper's decoder"
    ),
    "encoder_stock": SystemEntry("The stock Whisper model whose encoder encoder_feats uses."),
    "mllr": SystemEntry("Decoding with MLLR of the means for each speaker.", "MLLR"),
    "gender": SystemEntry("mllr with a model for each gender, by MAP.", "Gender models"),
    "mmie": SystemEntry("The same after lattice-based MMI training.", "MMIE training"),
    "rescored": SystemEntry(
        "mmie's lattices, rescored by the unpruned language model.", "The full language model"
    ),
    "consensus": SystemEntry(
        "Minimum Bayes risk decoding of those lattices.", "Consensus decoding"
    ),
    "combined": SystemEntry(
        "Consensus over several systems' lattices. It cannot be exported.", "System combination"
    ),
    "one_region": SystemEntry("A maximum-likelihood system that is trained on one region alone."),
    "equal_hours": SystemEntry(
        "The same on as many hours, drawn from all regions.", "Pooling, at equal hours"
    ),
    "pooled_ml": SystemEntry("The same on all speech of all regions.", "Pooling all regions"),
    "pooled": SystemEntry(
        "pooled_ml with gender models and MMIE: the paper's accent-independent model.",
        "Gender models and MMIE",
    ),
    "(.+)_adapt": SystemEntry("The model adapted to {}, used for every speaker."),
    "accent_aware": SystemEntry(
        "pooled, adapted by MAP to each region and gender. It is given each speaker's true region.",
        "Accent adaptation",
    ),
    "aware_no_gender": SystemEntry(
        "accent_aware with one adaptation for both genders.", "Adaptation to region alone"
    ),
    "aware_two_step": SystemEntry(
        "MAP to gender, then to region and gender.", "Adaptation in two steps"
    ),
    "aware_mmie_own": SystemEntry(
        "MAP to region and gender, then MMIE on each model's own speakers.",
        "Adaptation, MMIE on own speech",
    ),
    "aware_mmie_all": SystemEntry(
        "MAP to region and gender, then MMIE on the speakers of all regions.",
        "Adaptation, MMIE on all speech",
    ),
    "whisper_stock": SystemEntry("A stock Whisper model, with no training here."),
    "whisper_pooled": SystemEntry(
        "whisper_stock with one LoRA adapter, trained on all regions.", "A pooled Whisper adapter"
    ),
    "whisper_accent": SystemEntry(
        "whisper_pooled with an adapter for each accent, selected by the accent classifier.",
        "A Whisper adapter per accent",
    ),
    "mmi_map": SystemEntry("MMI-MAP adaptation to each region and gender.", "MMI-MAP"),
    "pronunciations": SystemEntry("A lexicon for each region.", "Regional pronunciations"),
    "regional_lm": SystemEntry("A language model for each region.", "Regional language models"),
    "clusters": SystemEntry(
        "MAP adaptation to clusters of speakers, with no accent labels.", "Speaker clusters"
    ),
    "chosen": SystemEntry(
        "The adapted models, with each speaker's region identified by a classifier.",
        "Adaptation to identified accents",
    ),
    "exported": SystemEntry(
        "The exported model on each utterance as a separate file, with no speaker, gender or "
        "region labels.",
        "Single files, with no labels",
    ),
    "true_segments": SystemEntry("Whole shows, with their reference segments and speakers."),
    "show_id": SystemEntry(
        "Whole shows, partitioned automatically, with one identified region for each show.",
        "Automatic partitioning",
    ),
    "speaker_id": SystemEntry(
        "show_id with one identified region for each speaker.", "A region for each speaker"
    ),
}


def describe_classifier(name: str) -> SystemEntry:
    return _find_entry(_CLASSIFIERS, name)


def describe_recogniser(name: str) -> SystemEntry:
    return _find_entry(_RECOGNISERS, name)


def _find_entry(entries: dict[str, SystemEntry], name: str) -> SystemEntry:
    """Return the first entry that matches `name`. A user's own system is its own technique."""
    for pattern, entry in entries.items():
        if match := re.fullmatch(pattern, name, re.DOTALL):
            return entry._replace(description=entry.description.format(*match.groups()))
    return SystemEntry("Not one of the recipe's standard systems.", technique=name)

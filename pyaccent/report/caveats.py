"""The description of a corpus in a report: its name, and the caveats on its results."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from pyaccent.io.text import read_json

# The keys are flags of corpus.json, and values of the `note` column of accent.tsv.
_CAVEATS = {
    "synthetic": "The speech is synthetic: these results say nothing about real speakers.",
    "unverified": "These results are unverified: the corpus has no speaker ids, so one speaker may "
    "be in both the training and the test set.",
    "one_passage": "Every speaker reads the same passage, so these results depend on its text.",
    "telltale": "The labels are confounded with the recording channel, so these results overstate "
    "accuracy.",
    "namesakes": "Some test speakers have the same id and accent as a training speaker.",
    "training_speakers": "These speakers are in the training data, so these results are not held "
    "out.",
    "overlap_unchecked": "These speakers may be in the training data.",
}


def read_corpus_metadata(directory: Path) -> dict[str, Any]:
    """Return the contents of corpus.json in `directory`, or an empty dict if there is none."""
    path = directory / "corpus.json"
    return read_json(path) if path.exists() else {}


def list_caveat_names(corpus_metadata: dict[str, Any]) -> list[str]:
    """Return the names of the caveats that apply to results on this corpus."""
    names = [] if corpus_metadata.get("speakers_verified", True) else ["unverified"]
    return names + [name for name in _CAVEATS if corpus_metadata.get(name)]


def format_caveats(corpus_metadata: dict[str, Any]) -> list[str]:
    """Return a paragraph for each caveat, and one for any dropped utterances."""
    paragraphs = [_CAVEATS[name] for name in list_caveat_names(corpus_metadata)]
    if dropped_count := corpus_metadata.get("dropped"):
        paragraphs.append(f"{dropped_count} unusable utterances were dropped from the corpus.")
    return paragraphs


def format_corpus_name(corpus_metadata: dict[str, Any]) -> str:
    if not corpus_metadata:
        return "an unnamed corpus"
    name, kind = corpus_metadata["name"], corpus_metadata["kind"]
    return name if name == kind else f"{name} ({kind})"

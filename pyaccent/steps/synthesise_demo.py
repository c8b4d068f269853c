"""Synthesise the demo corpus with espeak-ng."""

from __future__ import annotations

import functools
import itertools
import shutil
from pathlib import Path
from typing import Annotated

from pyaccent.corpora.demo import generate_demo_entries, synthesise_speaker
from pyaccent.errors import PyaccentError
from pyaccent.io.text import write_tsv
from pyaccent.log import logger
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step


@step
def synthesise_demo(
    out_dir: Annotated[Path, "the directory for the audio and its table, utterances.tsv"],
    jobs: Jobs = Jobs(),
) -> None:
    """Synthesise the demo corpus. No two utterances share a sentence, and no two folds a voice."""
    if not shutil.which("espeak-ng"):
        raise PyaccentError("the demo corpus needs espeak-ng. Install it with utils/setup.sh.")
    entries = generate_demo_entries()
    synthesise = functools.partial(synthesise_speaker, out_dir.absolute())
    speakers = [[*group] for _, group in itertools.groupby(entries, lambda item: item.path.parent)]
    total_seconds = sum(jobs.map(synthesise, speakers, "Synthesising"))
    rows = []
    for entry in entries:
        gender = entry.speaker[0]  # of an espeak-ng variant, such as m3
        fold = entry.speaker[1:]
        rows.append((entry.path, entry.accent, entry.path.parent, gender, fold, entry.text))
    header = ("path", "accent", "speaker", "gender", "fold", "text")
    write_tsv(out_dir / "utterances.tsv", header, rows)
    accent_count = len({entry.accent for entry in entries})
    logger.info(
        "Synthesised %.0f minutes of speech in %d accents.", total_seconds / 60, accent_count
    )

"""Complete a data directory's spk2gender, and optionally use regions as accents."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from pyaccent.data.directory import DataDir, Table
from pyaccent.data.validation import read_data_dir
from pyaccent.diarisation.voicing import estimate_missing_genders
from pyaccent.errors import PyaccentError
from pyaccent.frontend.description import is_from_corpus
from pyaccent.log import logger
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step


@step
def label_groups(
    data_dir: Annotated[Path, "input data directory"],
    out_dir: Annotated[Path, "output data directory"],
    jobs: Jobs = Jobs(),
    *,
    regions: Annotated[bool, "use the speakers' regions as their accent labels"] = True,
) -> None:
    """Copy a data directory with a gender for each speaker.

    Known genders are kept. Other speakers are labelled f if their pitch is above 165 Hz, else m.
    With a corpus's own features and no readable audio, they all get the commoner known gender.
    """
    data = read_data_dir(data_dir)
    data = replace(data, tables=data.tables | {"spk2gender": _complete_genders(data, jobs)})
    if regions:
        data = data.replace_accents(data.get_regions())
    data.write(out_dir)


def _complete_genders(data: DataDir, jobs: Jobs) -> Table:
    try:
        return estimate_missing_genders(data, jobs)
    except PyaccentError as error:
        if not is_from_corpus(data.metadata.get("frontend")):
            raise
        known_genders = data.get_table("spk2gender")
        gender = max("mf", key=list(known_genders.values()).count)
        logger.warning(
            "speakers without a gender are all grouped as %s, since pitch cannot be measured. "
            "List them in spk2gender for gender-dependent models. The cause: %s",
            gender,
            error,
        )
        return dict.fromkeys(data.utt2spk.values(), gender) | known_genders

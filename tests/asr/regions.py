"""Data directories with two regions, for the tests of accent adaptation."""

from dataclasses import replace
from pathlib import Path

from pyaccent.data.validation import read_data_dir

REGIONS_BY_GENDER = {"m": "north", "f": "south"}  # an id starts with its speaker's gender


def copy_with_regions(source_dir, output_dir, southern_spellings=None):
    """Copy a data directory, adding spk2region, and return `output_dir`.

    Each word in the south's transcripts is replaced by its entry in `southern_spellings`, if any.
    """
    spellings = southern_spellings or {}
    data = read_data_dir(source_dir)
    regions = {speaker: REGIONS_BY_GENDER[speaker[0]] for speaker in data.utt2spk.values()}
    transcripts = dict(data.tables["text"])
    for key, transcript in transcripts.items():
        if REGIONS_BY_GENDER[key[0]] == "south":
            transcripts[key] = " ".join(spellings.get(word, word) for word in transcript.split())
    output_dir = Path(output_dir)
    output_dir.mkdir()
    data = replace(data, tables=data.tables | {"spk2region": regions, "text": transcripts})
    data.write(output_dir)
    return output_dir

"""Assemble synthetic broadcast shows from a transcribed data directory."""

from __future__ import annotations

import functools
from collections import defaultdict
from pathlib import Path
from typing import Annotated

import numpy as np

from pyaccent.arrays import Floats, Ints
from pyaccent.asr.archives import ALIGNMENT_ARCHIVE, read_job_archives
from pyaccent.asr.system import GmmHmmSystem
from pyaccent.corpora.nist import write_rttm, write_stm
from pyaccent.data.directory import DataDir, Table
from pyaccent.data.validation import read_data_dir
from pyaccent.diarisation.music import read_music_tracks
from pyaccent.diarisation.shows import (
    UtteranceClip,
    make_utterance_clips,
    plan_shows,
    write_show_audio,
)
from pyaccent.frontend.frontends import AsrFrontendOptions
from pyaccent.hmm.alignment import find_word_frame_ranges
from pyaccent.io.atomic import get_final_path
from pyaccent.io.tables import read_integers
from pyaccent.lang.directory import Lang
from pyaccent.lang.text import get_transcripts
from pyaccent.log import logger
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step


@step
def assemble_shows(
    data_dir: Annotated[Path, "data directory with the features of steps/make_asr_feats.sh"],
    lang_dir: Annotated[Path, "lang directory"],
    ali_dir: Annotated[Path, "alignments of the data directory, for word times"],
    out_dir: Annotated[Path, "output data directory, with the shows' audio"],
    jobs: Jobs = Jobs(),
    *,
    music: Annotated[Path | None, "directory of music; the files not trained on are used"] = None,
) -> None:
    """Join speakers of a region into shows, with pauses, noise and music between their turns.

    The output is a data directory with the reference segments, also written as `stm` and `rttm`.
    Each speaker is in one show, and most have several turns.
    """
    data = read_data_dir(data_dir)
    frontend = AsrFrontendOptions.read(data_dir)
    frame_shift = frontend.features.frames.frame_shift / 1000
    shows = plan_shows(data, _read_clips(data, Lang(lang_dir), ali_dir, frame_shift), out_dir)
    tracks = read_music_tracks(music, for_training=False)
    write_show = functools.partial(write_show_audio, frontend.sample_rate, tracks)

    regions = data.get_regions()
    tables: dict[str, Table] = defaultdict(dict)
    accents = Table()
    for show, timed_clips in zip(shows, jobs.map(write_show, shows, "Assembling"), strict=True):
        tables["wav.scp"][show.path.stem] = str(get_final_path(show.path))
        for clip, start, end in timed_clips:
            speaker = data.utt2spk[clip.utterance_id]
            segment_id = f"{speaker}-{round(100 * start):07}"
            tables["segments"][segment_id] = f"{show.path.stem} {start:.2f} {end:.2f}"
            tables["utt2spk"][segment_id] = speaker
            tables["text"][segment_id] = clip.text
            if clip.utterance_id in regions:
                accents[segment_id] = regions[clip.utterance_id]
            if gender := data.get_table("spk2gender").get(speaker):
                tables["spk2gender"][speaker] = gender
    corpus_metadata = {name: value for name, value in data.metadata.items() if name == "corpus"}
    show_data = DataDir(dict(tables), corpus_metadata).replace_accents(accents)
    show_data.write(out_dir)
    write_stm(show_data, out_dir / "stm")
    write_rttm(show_data, out_dir / "rttm")
    logger.info("Assembled %d shows, with %d segments.", len(shows), len(show_data.utt2spk))


def _read_clips(
    data: DataDir, lang: Lang, ali_dir: Path, frame_shift: float
) -> dict[str, list[UtteranceClip]]:
    """Return the clips of each transcribed utterance. `frame_shift` is in seconds."""
    transitions = GmmHmmSystem.read(ali_dir).model.transition_model
    alignments: dict[str, Ints] = dict(read_job_archives(ali_dir, ALIGNMENT_ARCHIVE, read_integers))
    clips_by_utterance = {}
    for utterance_id, text in get_transcripts(data).items():
        seconds = frame_shift * int(data.tables["utt2num_frames"][utterance_id])
        word_times: Floats = np.zeros((0, 2))
        if utterance_id in alignments:
            word_times = frame_shift * find_word_frame_ranges(
                transitions, alignments[utterance_id], lang.word_positions
            )
        clips_by_utterance[utterance_id] = make_utterance_clips(
            utterance_id, text, lang.normalise_transcript(text), word_times, seconds
        )
    return clips_by_utterance

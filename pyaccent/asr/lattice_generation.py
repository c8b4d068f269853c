"""Parallel lattice generation by speaker, and the files of a decode directory."""

from __future__ import annotations

import functools
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from pyaccent.arrays import Floats
from pyaccent.asr.archives import (
    LATTICE_ARCHIVE,
    TRANSFORM_ARCHIVE,
    read_job_archives,
    write_job_archive,
    write_transforms,
)
from pyaccent.asr.recogniser import Recogniser
from pyaccent.asr.speech_data import SpeechData
from pyaccent.asr.system import GmmHmmSystem, SpeakerGroup
from pyaccent.data.directory import Table
from pyaccent.errors import PyaccentError, add_error_context, format_truncated_list
from pyaccent.frontend.features import Features
from pyaccent.io.tables import encode_gzipped_record, read_file
from pyaccent.io.text import read_text, write_text_table
from pyaccent.lang.directory import Lang
from pyaccent.lattice.files import encode_lattice, read_lattice
from pyaccent.lattice.model import Lattice
from pyaccent.log import logger
from pyaccent.runtime.jobs import Jobs
from pyaccent.tree.model import encode_tree, read_tree

# The files that list decoding problems by speaker or utterance, each with its warning.
DECODING_PROBLEMS = {
    "unadapted": "speakers had too little speech to adapt on",
    "incomplete": "searches reached no final state, and gave their best partial path",
    "failed": "searches found no path at all, and count as empty",
}
_COPY_BUFFER_BYTES = 1 << 20


@dataclass(frozen=True)
class _SpeakerDecodeTask:
    speaker: str
    features: Features
    cmvn_locations: Table
    group: SpeakerGroup  # the speaker's known labels
    transform: Floats | None  # CMLLR from an earlier decode
    lattice_path: Path  # a temporary archive, to write to


@dataclass(frozen=True)
class _SpeakerDecodeResult:
    transform: Floats | None
    group: SpeakerGroup  # of the model that was used
    problems: list[tuple[str, str]]  # (problem file name, speaker or utterance id)


def require_matching_graph(graph_dir: Path, system: GmmHmmSystem, model_dir: Path) -> None:
    """Raise unless `graph_dir` was compiled for the tree of `system`, read from `model_dir`.

    pyaccent's graph directories hold a copy of the tree, and Kaldi's hold num_pdfs.
    """
    tree_path = graph_dir / "tree"
    num_pdfs_path = graph_dir / "num_pdfs"
    is_match = True
    if tree_path.exists():
        is_match = encode_tree(read_file(tree_path, read_tree)) == encode_tree(system.tree)
    if is_match and num_pdfs_path.exists():
        is_match = read_text(num_pdfs_path).strip() == str(len(system.model.am_gmm))
    if not is_match:
        raise PyaccentError(
            f"{graph_dir} was compiled for another tree than {model_dir}'s. "
            "Rerun steps/make_graph.sh with this model."
        )


def get_model_labels(
    system: GmmHmmSystem, speech_data: SpeechData, accent: str
) -> dict[str, SpeakerGroup]:
    """Return each speaker's labels, as `system` spells them. `accent` overrides their accents."""
    groups = speech_data.get_speaker_groups()
    for speaker, group in groups.items():
        label = accent or group.accent
        groups[speaker] = group._replace(accent=system.find_accent_label(label) or label)
    return groups


def require_accent_model(system: GmmHmmSystem, accent: str, model_dir: Path) -> None:
    """Raise if `accent` is not empty and `system`, read from `model_dir`, has no model for it."""
    if accent and not system.find_accent_label(accent):
        raise PyaccentError(f"{model_dir} has no model for {accent}. See its variants.json.")


def generate_lattices(
    recogniser: Recogniser,
    speech_data: SpeechData,
    out_dir: Path,
    jobs: Jobs,
    accent: str = "",
    transforms: Mapping[str, Floats] | None = None,
) -> None:
    """Decode `speech_data`, and write lat.1.gz, trans.1, spk2variant and the problem lists.

    `accent` overrides every speaker's label. Speakers in `transforms` skip CMLLR estimation.
    """
    system = recogniser.system
    system.require_features(speech_data.features)
    groups = get_model_labels(system, speech_data, accent)

    results_by_speaker: dict[str, _SpeakerDecodeResult] = {}
    with tempfile.TemporaryDirectory(dir=out_dir.absolute()) as temporary_dir:
        tasks = [
            _SpeakerDecodeTask(
                speaker,
                features,
                speech_data.get_cmvn_locations(features),
                groups[speaker],
                (transforms or {}).get(speaker),
                Path(temporary_dir, str(index)),
            )
            for index, (speaker, features) in enumerate(
                speech_data.features.group_by_speaker().items()
            )
        ]
        results = jobs.map(functools.partial(_decode_speaker, recogniser), tasks, "Decoding")

        def read_speaker_archives() -> Iterator[bytes]:
            for task, result in zip(tasks, results, strict=True):
                results_by_speaker[task.speaker] = result
                with open(task.lattice_path, "rb") as stream:
                    while chunk := stream.read(_COPY_BUFFER_BYTES):
                        yield chunk
                task.lattice_path.unlink()

        write_job_archive(out_dir, LATTICE_ARCHIVE, read_speaker_archives())
    _write_speaker_results(system, results_by_speaker, out_dir)


def _write_speaker_results(
    system: GmmHmmSystem, results: Mapping[str, _SpeakerDecodeResult], out_dir: Path
) -> None:
    """Write each speaker's transform and selected model, and list and log the problems."""
    if system.alignment_model:
        transforms = {
            speaker: result.transform
            for speaker, result in results.items()
            if result.transform is not None
        }
        write_transforms(out_dir, transforms)
    if system.variants:
        spk2variant = {speaker: result.group for speaker, result in results.items()}
        write_text_table(out_dir / "spk2variant", spk2variant)
        speakers = [speaker for speaker, group in spk2variant.items() if group == SpeakerGroup()]
        if speakers:
            logger.info(
                "%d speakers got the pooled model: %s.",
                len(speakers),
                format_truncated_list(speakers, 3),
            )
    problems = [problem for result in results.values() for problem in result.problems]
    for file_name, message in DECODING_PROBLEMS.items():
        keys = [key for kind, key in problems if kind == file_name]
        write_text_table(out_dir / file_name, dict.fromkeys(keys, ""))
        if keys:
            logger.warning("%d %s: %s.", len(keys), message, format_truncated_list(keys, 3))


def _decode_speaker(recogniser: Recogniser, task: _SpeakerDecodeTask) -> _SpeakerDecodeResult:
    """Adapt to one speaker, and write their lattices to `task.lattice_path`."""

    def read_features() -> Iterable[Floats]:
        return recogniser.system.feature_pipeline.apply_to_utterances(
            task.features, task.cmvn_locations
        )

    with add_error_context(task.features.path):
        adaptation = recogniser.adapt_to_speaker(read_features(), task.group, task.transform)
        problems = [("unadapted", task.speaker)] if adaptation.is_too_short else []
        with open(task.lattice_path, "wb") as stream:
            for utterance, features in zip(task.features.utterances, read_features(), strict=True):
                result = recogniser.decode_utterance(adaptation, features, task.group.accent)
                if not result:
                    problems.append(("failed", utterance.key))
                    continue
                stream.write(
                    encode_gzipped_record(
                        utterance.key, encode_lattice(result.determinise_lattice())
                    )
                )
                if not result.reached_final:
                    problems.append(("incomplete", utterance.key))
    return _SpeakerDecodeResult(adaptation.transform, adaptation.group, problems)


def read_lattices(decode_dir: Path, lang: Lang) -> Iterator[tuple[str, Lattice]]:
    """Yield (utterance id, lattice) from lat.*.gz, checking the word ids against `lang`."""
    for key, lattice in read_job_archives(decode_dir, LATTICE_ARCHIVE, read_lattice):
        max_word_id = lattice.word.max(initial=0)
        if max_word_id >= len(lang.words):
            raise PyaccentError(
                f"{decode_dir}: {key}: word id {max_word_id} is not in the words.txt of "
                f"{lang.path}. Give the lang or graph directory that was used for decoding."
            )
        yield key, lattice


def write_rescored_lattices(
    lattices: Iterable[tuple[str, Lattice]], decode_dir: Path, out_dir: Path
) -> None:
    """Write `lattices` to `out_dir`, and copy the problem lists and trans.1 of `decode_dir`."""
    records = (encode_gzipped_record(key, encode_lattice(lattice)) for key, lattice in lattices)
    write_job_archive(out_dir, LATTICE_ARCHIVE, records)
    for name in (*DECODING_PROBLEMS, TRANSFORM_ARCHIVE.format(1)):
        if (decode_dir / name).exists():
            shutil.copyfile(decode_dir / name, out_dir / name)

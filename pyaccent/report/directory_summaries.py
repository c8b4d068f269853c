"""Summaries of data directories, models and step outputs, for `pyaccent inspect`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from pyaccent.accent.gmms import AccentGmms
from pyaccent.accent.index_lms import IndexLms, has_index_lms
from pyaccent.accent.linear import LINEAR_MATRIX_FILE, LinearSystem
from pyaccent.accent.systems import AccentSystem, read_accent_system
from pyaccent.data.directory import is_data_dir
from pyaccent.data.validation import read_data_dir
from pyaccent.errors import PyaccentError
from pyaccent.inference.classifier import AccentModel
from pyaccent.inference.recogniser import read_recogniser_description
from pyaccent.inference.whisper_files import WHISPER_TASK, WhisperDescription
from pyaccent.io.description import read_task
from pyaccent.io.text import read_json
from pyaccent.report.file_summaries import summarise_file
from pyaccent.report.tables import ReportTable
from pyaccent.runtime.staleness import STEP_RECORD_FILE

_SUMMARISED_FILE_PATTERNS = ("*.mdl", "*.fst", "*.arpa", "lat.1.gz", "ali.1.gz", "*.ark", "*.mat")


def find_table_to_plot(directory: Path) -> Path:
    """Return feats.scp in `directory`, or else its first script file, such as wav.scp."""
    tables = [table for name in ("feats", "*") for table in sorted(directory.glob(f"{name}.scp"))]
    if not tables:
        raise PyaccentError(
            f"{directory} has no .scp file of features or audio to plot. Pass a data directory."
        )
    return tables[0]


def summarise_directory(path: Path) -> Iterator[str]:
    """Yield lines that describe the directory `path`, and the step that made it, if any."""
    if (path / "model.json").exists() and (path / "graph").is_dir():
        version = read_recogniser_description(path)["format_version"]
        yield f"{path}: a recogniser, of format version {version}"
        for file_name in ("system/final.mdl", "graph/HCLG.fst"):
            yield from summarise_file(str(path / file_name))
    elif read_task(path) == WHISPER_TASK:
        yield from _summarise_whisper_model(path)
    elif (path / "model.json").exists():
        yield from _summarise_accent_model(AccentModel.read(path, download=False))
    elif is_data_dir(path):
        yield from _summarise_data_dir(path)
    elif any(path.glob("*.gmm")) or (path / LINEAR_MATRIX_FILE).exists():
        is_shared_gmm = (path / "shared.gmm").exists() and not has_index_lms(path)
        system = AccentGmms.read(path) if is_shared_gmm else read_accent_system(path)
        yield f"{path}: {_describe_accent_system(system)}"
        yield f"accents: {', '.join(system.accents)}"
    elif files := _list_summarised_files(path):
        for file in files:
            yield from summarise_file(str(file))
    elif not (path / STEP_RECORD_FILE).exists():
        raise PyaccentError(
            f"{path} is not a data directory, a model or a step's output. Pass one of those, or a "
            "file."
        )
    if (path / STEP_RECORD_FILE).exists():
        yield from _summarise_step_record(path / STEP_RECORD_FILE)


def _list_summarised_files(directory: Path) -> list[Path]:
    return [
        file for pattern in _SUMMARISED_FILE_PATTERNS for file in sorted(directory.glob(pattern))
    ]


def _summarise_step_record(path: Path) -> Iterator[str]:
    record = read_json(path)
    inputs = " ".join(record["inputs"])
    yield f"made by {record['step']} (pyaccent {record['version']}) from the directories: {inputs}"
    if record["options"]:
        options = " ".join(f"{name}={value}" for name, value in record["options"].items())
        yield f"options: {options}"


def _summarise_whisper_model(path: Path) -> Iterator[str]:
    description = WhisperDescription.read(path)
    relation = "adapted from" if description.is_adapted else "with the weights of"
    yield f"{path}: a Whisper model, {relation} {description.base_model}"
    if description.accent_adapters:
        yield f"accents with their own adapters: {', '.join(description.accent_adapters)}"


def _summarise_accent_model(model: AccentModel) -> Iterator[str]:
    metadata = model.description
    options = model.frontend.options
    yield f"{model.directory}: an accent model, method {metadata['method']}"
    yield f"format version: {metadata['format_version']}"
    yield f"accents: {', '.join(model.accents)}"
    yield f"audio: resampled to {options.sample_rate} Hz"
    if options.high_pass_freq or options.low_pass_freq:
        high_freq = options.low_pass_freq or options.sample_rate / 2
        yield f"band-pass filter: {options.high_pass_freq:g} to {high_freq:g} Hz"
    if model.backend.threshold:
        yield f"rejection threshold: unknown below a posterior of {model.backend.threshold:.3f}"
    for min_score in model.backend.min_scores:
        if min_score is not None:
            yield f"rejection of other accents: unknown below a top score of {min_score:.3f}"
    if metadata["corpus"]:
        yield f"corpus: {metadata['corpus']['name']} ({metadata['corpus']['kind']})"
    total_weight = model.backend.weights.sum()
    for system, weight in zip(model.systems, model.backend.weights, strict=True):
        yield f"fusion weight {weight / total_weight:.2f}: {_describe_accent_system(system)}"


def _describe_accent_system(system: AccentSystem) -> str:
    if isinstance(system, LinearSystem):
        return f"a linear classifier of {system.extractor}"
    if isinstance(system, IndexLms):
        return f"index n-gram models over {_describe_accent_system(system.tokenizer)}"
    gmm = system.gmms[0]
    suffix = "" if system.transform is None else ", after HLDA"
    return f"{len(system.gmms)} x {gmm.num_gaussians} Gaussians in {gmm.dim} dimensions{suffix}"


def _summarise_data_dir(path: Path) -> Iterator[str]:
    """Yield the directory's size and files, and a table of its size for each accent."""
    data = read_data_dir(path)
    accents = data.get_accents()
    frame_counts = data.get_table("utt2num_frames")
    utterance_count = len(data.utt2spk)
    speaker_count = len(set(data.utt2spk.values()))
    yield f"{path}: a data directory of {utterance_count} utterances and {speaker_count} speakers"
    yield f"files: {' '.join(sorted(data.locations))}"

    utterances_by_accent = defaultdict(list)
    for utterance_id in data.utt2spk:
        utterances_by_accent[accents.get(utterance_id, "(unlabelled)")].append(utterance_id)
    rows = []
    for accent, utterance_ids in sorted(utterances_by_accent.items()):
        speakers = {data.utt2spk[utterance_id] for utterance_id in utterance_ids}
        frame_fields = [frame_counts.get(utterance_id, "") for utterance_id in utterance_ids]
        frame_count = sum(int(field) for field in frame_fields if field.isdecimal())
        rows.append([accent, len(speakers), len(utterance_ids), frame_count or ""])
    header = ["accent", "speakers", "utterances", "frames" if frame_counts else ""]
    yield ReportTable(header, rows).as_text()

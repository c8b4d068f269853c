"""Descriptions of feature extraction, as stored in frontend.json, and their comparison.

Kaldi writes no frontend.json, so the description of its features is reconstructed from archive
names, conf/ files and training logs.
"""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import Any

from pyaccent.data.directory import DataDir
from pyaccent.errors import PyaccentError
from pyaccent.io.text import read_json, read_text, read_text_table
from pyaccent.log import logger

FeatureDescription = dict[str, Any]  # the contents of a frontend.json

CORPUS_FEATURES_KEY = "corpus"  # the section of features that came from a corpus's own feats.scp

_COMPUTED_KINDS = ("plp", "mfcc", "fbank", "sdc")  # sections; SDC features have mfcc too
_KALDI_KIND_KEY = "kaldi"  # its value follows the name of the script: mfcc for make_mfcc.sh

_ARCHIVE_PATTERN = re.compile(r"(.*?\.ark):[0-9]")
_KALDI_NAME_PATTERN = re.compile(
    r"raw_(?P<kind>(?:mfcc|plp|fbank)(?:(?:_online)?_pitch)?)_(?P<data_name>.*?)(?:\.[0-9]+)?\.ark"
)
_SPLIT_DATA_PATTERN = re.compile(r"scp:(\S+)/split[0-9]+\w*/[0-9]+/feats\.scp")
_KALDI_LOG_NAMES = "acc.1.1.log", "align.1.log", "align_pass1.1.log"

# The options of compute-{mfcc,plp,fbank}-feats that change what a feature means, with defaults.
_KALDI_DEFAULTS: dict[str, float | bool | str] = {
    "sample_frequency": 16000.0,
    "frame_shift": 10.0,
    "frame_length": 25.0,
    "low_freq": 20.0,
    "high_freq": 0.0,
    "num_mel_bins": 23.0,
    "preemphasis_coefficient": 0.97,
    "window_type": "povey",
    "htk_compat": False,
}
_KALDI_DEFAULTS_BY_PROGRAM: dict[str, dict[str, float | bool | str]] = {
    "mfcc": {"use_energy": True, "cepstral_lifter": 22.0},
    "plp": {
        "use_energy": True,
        "cepstral_lifter": 22.0,
        "cepstral_scale": 1.0,
        "compress_factor": 0.33333,
        "lpc_order": 12.0,
    },
    "fbank": {"use_energy": False, "use_log_fbank": True, "use_power": True},
}

# A frontend.json has these options only if the filter is in use.
_FILTER_DEFAULTS = {"high_pass_freq": 0.0, "low_pass_freq": 0.0}


def is_made_by_kaldi(description: FeatureDescription | None) -> bool:
    """Return whether `description` is that of features from one of Kaldi's scripts."""
    return _KALDI_KIND_KEY in (description or {})


def has_options(description: FeatureDescription | None) -> bool:
    """Return whether `description` has the features' options, and not just their Kaldi kind."""
    return bool((description or {}).keys() - {_KALDI_KIND_KEY})


def is_from_corpus(description: FeatureDescription | None) -> bool:
    """Return whether `description` is that of the feature type `corpus`."""
    return CORPUS_FEATURES_KEY in (description or {})


def get_frame_shift_seconds(description: FeatureDescription | None) -> float:
    """Return the frame shift in `description`, or else Kaldi's default."""
    options = _KALDI_DEFAULTS | _flatten_options(description or {})
    return float(options["frame_shift"]) / 1000


def describe_features(data: DataDir) -> FeatureDescription | None:
    """Return what is known of all the features in `data`, or raise if they are of several kinds.

    Kaldi's tools copy a feats.scp without its frontend.json, so the files beside its archives are
    read too.
    """
    first_key_by_archive = {}
    for key, rxfilename in sorted(data.get_table("feats.scp").items(), reverse=True):
        if match := _ARCHIVE_PATTERN.match(rxfilename):
            first_key_by_archive[match[1]] = key
    descriptions_by_source: dict[tuple[object, ...], FeatureDescription] = {}
    longest_description: FeatureDescription = {}
    for archive_path, key in first_key_by_archive.items():
        archive = Path(archive_path)
        name = _KALDI_NAME_PATTERN.fullmatch(archive.name)
        source = (archive.parent, *(name.groups() if name else ()))
        if source in descriptions_by_source:
            continue
        description = _describe_archive(archive, data)
        descriptions_by_source[source] = description
        if mismatch := format_feature_differences(description, longest_description):
            raise PyaccentError(
                f"{data.format_location('feats.scp', key)}: its features are unlike the others "
                "here: "
                f"{mismatch}. Extract all the features with the same options."
            )
        longest_description = max(longest_description, description, key=len)
    recorded = _add_kaldi_options(data.metadata.get("frontend", {}), [data.path])
    return min(descriptions_by_source.values(), key=len, default=recorded) or None


def _describe_archive(archive: Path, data: DataDir) -> FeatureDescription:
    """Describe the features in `archive`, which the feats.scp of `data` refers to."""
    recorded: FeatureDescription = data.metadata.get("frontend", {})
    name = _KALDI_NAME_PATTERN.fullmatch(archive.name)
    if not name:
        path = archive.with_name("frontend.json")
        if not recorded and path.is_file():
            return _add_kaldi_options(read_json(path), [archive.parent])
        return _add_kaldi_options(recorded, [data.path])
    # make_mfcc.sh copies conf/ into the data directory, and names the archives after it. They go
    # into its data/ by default, and in most recipes into mfcc/ beside the recipe's data/.
    recipe_dir = archive.parent.parent
    candidates = [
        recipe_dir,
        data.path.absolute().parent / name["data_name"],
        recipe_dir / "data" / name["data_name"],
    ]
    sources = [directory for directory in candidates if _has_archive_entry(directory, archive)]
    description = _add_kaldi_options({_KALDI_KIND_KEY: name["kind"]}, [*sources, data.path])
    if not has_options(description) and recorded.get(_KALDI_KIND_KEY) == name["kind"]:
        return recorded
    return description


def _has_archive_entry(data_dir: Path, archive: Path) -> bool:
    """Return whether `data_dir` has a feats.scp that refers to `archive`."""
    scp_path = data_dir / "feats.scp"
    rxfilenames = read_text_table(scp_path).values() if scp_path.is_file() else ()
    paths = {match[1] for match in map(_ARCHIVE_PATTERN.match, rxfilenames) if match}
    return archive in map(Path, paths)


def _add_kaldi_options(
    description: FeatureDescription, directories: list[Path]
) -> FeatureDescription:
    """Complete a `description` of only a Kaldi kind from the first conf/ in `directories`."""
    if not is_made_by_kaldi(description) or has_options(description):
        return description
    program = _get_kaldi_program(description)
    for directory in directories:
        path = directory / "conf" / f"{program}.conf"
        if path.is_file():
            return description | _read_kaldi_options(path, program)
    return description


def _get_kaldi_program(description: FeatureDescription) -> str:
    """Return mfcc, plp or fbank: the kind without any pitch."""
    return str(description[_KALDI_KIND_KEY]).partition("_")[0]


def _read_kaldi_options(path: Path, program: str) -> FeatureDescription:
    """Return the defaults of Kaldi's `program`, overridden by the config file at `path`."""
    options = _KALDI_DEFAULTS | _KALDI_DEFAULTS_BY_PROGRAM.get(program, {})
    for flag, text in re.findall(r"(?m)^\s*--([\w-]+)=?([^\s#]*)", read_text(path)):
        name = flag.replace("-", "_").lower()
        if isinstance(options.get(name), bool):
            options[name] = text.lower() in ("true", "t", "1", "")
        elif isinstance(options.get(name), str):
            options[name] = text
        elif name in options:
            try:
                options[name] = float(text)
            except ValueError:
                raise PyaccentError(f"{path}: --{flag}={text}: expected a number.") from None
    return options


def read_training_description(model_dir: Path) -> FeatureDescription | None:
    """Return the description of the features that the model was trained on, or None if unknown.

    A Kaldi model has no frontend.json, but its logs name the training data directory. That is
    used only if its feats.scp is older than the log, since it may have been recomputed.
    """
    if (model_dir / "frontend.json").exists():
        return _add_kaldi_options(read_json(model_dir / "frontend.json"), [model_dir])
    for log_name in _KALDI_LOG_NAMES:
        log_path = model_dir / "log" / log_name
        if not log_path.is_file():
            continue
        match = _SPLIT_DATA_PATTERN.search(log_path.read_text("utf-8", "surrogateescape"))
        if not match:
            continue
        for recipe_dir in model_dir.resolve().parents:
            data_dir = recipe_dir / match[1]
            scp_path = data_dir / "feats.scp"
            if scp_path.is_file() and scp_path.stat().st_mtime < log_path.stat().st_mtime:
                return describe_features(
                    DataDir({"feats.scp": read_text_table(scp_path)}, path=data_dir)
                )
    return None


def require_recorded_origin(
    data_dir: Path, given: FeatureDescription | None, expected: FeatureDescription | None
) -> None:
    """Raise if `given`, for the features in `data_dir`, records less than a model's `expected`.

    Features of another sample rate or kind can have the same dimension, and a likelihood within
    the range that other microphones give, so only a record tells them apart.
    """
    if not has_options(expected):
        logger.warning(
            "the model has no record of %s, so those of %s cannot be checked against it. For "
            'Kaldi\'s MFCCs, put {"kaldi": "mfcc"} in the model\'s frontend.json and their '
            "options in its conf/mfcc.conf.",
            "its features' options" if expected else "how its features were made",
            data_dir,
        )
    if not expected or has_options(given) or (given and not has_options(expected)):
        return
    if not is_made_by_kaldi(expected):
        remedy = f"copy the model's frontend.json into {data_dir}"
    else:
        remedies = []
        if not given:
            contents = json.dumps({_KALDI_KIND_KEY: expected[_KALDI_KIND_KEY]})
            remedies.append(f"write {contents} to {data_dir / 'frontend.json'}")
        if has_options(expected):
            config = data_dir / "conf" / f"{_get_kaldi_program(expected)}.conf"
            remedies.append(f"copy the options that made them to {config}")
        remedy = " and ".join(remedies)
    raise PyaccentError(
        f"{data_dir} has no record of how its features were made, so they cannot be checked "
        f"against the model's, which are {format_feature_kind(expected)}. If they were made in the "
        "same way, "
        f"{remedy}. Otherwise make them again as the model's were."
    )


def format_feature_kind(description: FeatureDescription) -> str:
    """Return the kind of features as a phrase for messages, such as "Kaldi's MFCC features"."""
    if _KALDI_KIND_KEY in description:
        return f"Kaldi's {str(description[_KALDI_KIND_KEY]).upper().replace('_', ' ')} features"
    if "extractor" in description:
        return "embeddings"
    source = "a corpus's own"
    for kind in _COMPUTED_KINDS:
        if kind in description:
            source = f"pyaccent's {kind.upper()}"
    if "pitch" in description:
        suffix = " with an encoder" if "encoder" in description else ""
        return f"{source} features for recognition{suffix}"
    return f"{source} features for accents"


def format_feature_differences(
    given: FeatureDescription | None, expected: FeatureDescription | None
) -> str:
    """Return a phrase listing the options that both record and that differ, or "" if none does."""
    if not (given and expected):
        return ""
    if format_feature_kind(given) != format_feature_kind(expected):
        return f"they are {format_feature_kind(given)}, not {format_feature_kind(expected)}"
    given_options = _FILTER_DEFAULTS | _flatten_options(given)
    expected_options = _FILTER_DEFAULTS | _flatten_options(expected)
    mismatches = []
    for name, value in given_options.items():
        expected_value = expected_options.get(name, value)
        if expected_value != value:
            flag = name.replace("_", "-")
            mismatches.append(
                f"{flag} is {_format_value(value)}, not {_format_value(expected_value)}"
            )
    return "; ".join(mismatches)


def _flatten_options(description: FeatureDescription) -> FeatureDescription:
    """Return the options of the nested `description`, keyed by their innermost names."""
    options: FeatureDescription = {}
    for name, value in description.items():
        options |= _flatten_options(value) if isinstance(value, dict) else {name: value}
    return options


def _format_value(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value).lower()

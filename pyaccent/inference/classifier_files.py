"""The files that a classifier needs, where its model.json (up to pyaccent 0.4.1) lists none.

They are inferred from the files that remain, since readers treat many of them as optional.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from pyaccent.accent.backend import Backend
from pyaccent.accent.gmms import HLDA_FILE
from pyaccent.accent.labels import read_accents
from pyaccent.accent.linear import LINEAR_MATRIX_FILE, MOMENTS_FILE
from pyaccent.accent.supervector import PCA_FILE
from pyaccent.accent.ubm import UBM_FILE
from pyaccent.errors import convert_parse_errors
from pyaccent.frontend.frontends import AccentFrontendOptions
from pyaccent.gmm.files import read_gmm
from pyaccent.io.manifest import require_files
from pyaccent.io.tables import read_features, read_file
from pyaccent.io.text import read_json
from pyaccent.neural.checkpoint import CHECKPOINT_CONFIG_FILE, CHECKPOINT_WEIGHTS_FILE
from pyaccent.neural.encoder import ENCODER_METADATA_FILE

ENCODER_FILES = (ENCODER_METADATA_FILE, CHECKPOINT_CONFIG_FILE, CHECKPOINT_WEIGHTS_FILE)

_ARPA_SPECIAL_WORD_COUNT = 3  # <s>, </s> and <unk>


def require_classifier_files(directory: Path) -> None:
    """Raise PyaccentError, naming the file, if the classifier in `directory` lacks one."""
    require_files(directory, ["accents.txt", "backend.json", "frontend.json"])
    accent_count = len(read_accents(directory))
    options = AccentFrontendOptions.read(directory)
    feature_dim = options.features.static_dim * (1 + options.delta_order)
    for index in range(len(Backend.read(directory).systems)):
        system_dir = directory / f"system{index}"
        require_files(system_dir, ["accents.txt"])
        if any(system_dir.glob("linear.*")):
            _require_linear_files(system_dir)
        else:
            _require_gmm_files(system_dir, accent_count, feature_dim)


def _require_linear_files(directory: Path) -> None:
    require_files(directory, ["linear.json", LINEAR_MATRIX_FILE, "extractor"])
    extractor_dir = directory / "extractor"
    if any((extractor_dir / name).exists() for name in ENCODER_FILES):
        require_files(extractor_dir, ENCODER_FILES)
        with convert_parse_errors(extractor_dir / CHECKPOINT_CONFIG_FILE):
            config = read_json(extractor_dir / CHECKPOINT_CONFIG_FILE)
            hidden_size = config.get("d_model") or config["hidden_size"]
        input_dim = read_file(directory / LINEAR_MATRIX_FILE, read_features).shape[1] - 1
        if input_dim == 2 * hidden_size:  # standardised embeddings and their absolute values
            require_files(directory, [MOMENTS_FILE])
    elif any((extractor_dir / name).exists() for name in (UBM_FILE, PCA_FILE)):
        require_files(extractor_dir, [UBM_FILE, PCA_FILE])
    else:  # the recogniser's modules would slow the start-up of every other classifier
        from pyaccent.accent.phonotactics import PHONE_LOOP_FILE
        from pyaccent.asr.system import list_system_files

        require_files(
            extractor_dir, [PHONE_LOOP_FILE, "phones.txt", *list_system_files(extractor_dir)]
        )


def _require_gmm_files(directory: Path, accent_count: int, feature_dim: int) -> None:
    def list_accent_files(*suffixes: str) -> Iterator[str]:
        return (f"{index}.{suffix}" for suffix in suffixes for index in range(accent_count))

    has_arpa_files = any(directory.glob("*.arpa"))
    if any(directory.glob("*.[fm].gmm")):
        gmm_names = [*list_accent_files("f.gmm", "m.gmm")]
    elif has_arpa_files and not any(directory.glob("[0-9]*.gmm")):
        gmm_names = ["shared.gmm"]
    else:
        gmm_names = [*list_accent_files("gmm")]
    require_files(directory, gmm_names)
    gmm = read_file(directory / gmm_names[0], read_gmm)
    if gmm.dim != feature_dim:
        require_files(directory, [HLDA_FILE])
    if has_arpa_files:
        require_files(directory, list_accent_files("arpa"))
        token_count = _read_unigram_count(directory / "0.arpa") - _ARPA_SPECIAL_WORD_COUNT
        if token_count > gmm.num_gaussians or any(directory.glob("*.units")):
            require_files(directory, (f"{index}.units" for index in range(len(gmm_names))))


def _read_unigram_count(arpa_path: Path) -> int:
    with open(arpa_path, "rb") as stream, convert_parse_errors(arpa_path):
        counts = (line.removeprefix(b"ngram 1=") for line in stream if line.startswith(b"ngram 1="))
        return int(next(counts, b""))

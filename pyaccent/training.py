"""The pipeline of `pyaccent train`: the recipe's steps, from a corpus to a classifier."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pyaccent.accent.backend import BackendOptions
from pyaccent.accent.hlda import HldaOptions
from pyaccent.accent.index_lms import IndexLmOptions
from pyaccent.accent.linear import HELD_OUT_DIRECTORY, LinearOptions
from pyaccent.accent.ml_training import GmmOptions
from pyaccent.accent.mmi_training import AccentMmiOptions
from pyaccent.accent.supervector import BackgroundOptions
from pyaccent.accent.ubm import UbmOptions
from pyaccent.data.splits import SET_NAMES, FoldOption, get_speaker_folds
from pyaccent.data.validation import read_data_dir
from pyaccent.errors import PyaccentError
from pyaccent.frontend.frontends import AccentFrontendOptions
from pyaccent.log import logger
from pyaccent.neural.encoder import EncoderLayersOption
from pyaccent.options import require_between
from pyaccent.runtime.jobs import Jobs
from pyaccent.steps.audit_corpus import audit_corpus
from pyaccent.steps.decide_accents import decide_accents
from pyaccent.steps.export_accent_model import export_accent_model
from pyaccent.steps.label_groups import label_groups
from pyaccent.steps.make_accent_feats import AccentFeatureOptions, make_accent_feats
from pyaccent.steps.make_embeddings import make_embeddings
from pyaccent.steps.make_index_seqs import make_index_seqs
from pyaccent.steps.prepare_corpus import CorpusOptions, prepare_corpus
from pyaccent.steps.prepare_encoder import prepare_encoder
from pyaccent.steps.score_accents import score_accents
from pyaccent.steps.select_set import select_set
from pyaccent.steps.train_accent_gmms import train_accent_gmms
from pyaccent.steps.train_accent_mmi import train_accent_mmi
from pyaccent.steps.train_backend import train_backend
from pyaccent.steps.train_background import train_background
from pyaccent.steps.train_hlda import train_hlda
from pyaccent.steps.train_index_lms import train_index_lms
from pyaccent.steps.train_linear import train_linear
from pyaccent.steps.train_ubm import train_ubm

DEFAULT_ENCODER = "openai/whisper-medium"
BN_MAX_DROPPED_PERCENT = 20.0  # as in conf/bn.conf

ClassifierMethod = Literal["auto", "gmm", "ubm", "supervector", "encoder"]

# Glob patterns of what `train_classifier` creates in its work directory: the outputs of steps, and
# directories that only hold such outputs.
STEP_DIRECTORIES = (
    *("all", "audited", "plp", *SET_NAMES),
    *("ml", "hlda", "ml_hlda", "mmi_hlda", "indices", "gt", "groups", "ubm"),
    *("supervector", "supervector_extractor", "supervector_embeddings", "supervector_crops"),
    *("encoder", "encoder_extractor", "encoder_embeddings", "encoder_crops"),
)
GROUP_DIRECTORIES = "gt_mmi_hlda", "supervector_fold[0-9]*", "encoder_fold[0-9]*"


@dataclass(frozen=True)
class TrainOptions:
    """The annotation of a nested group of options is the prefix of their command-line names."""

    fold: FoldOption = 0
    encoder: Annotated[str, f"Hugging Face model id or directory; default: {DEFAULT_ENCODER}"] = ""
    encoder_layers: EncoderLayersOption = ""
    crop_copies: Annotated[
        int | None, "maximum crop duration, as a multiple of the speech; default: the method's"
    ] = None
    corpus: CorpusOptions = CorpusOptions()
    frontend: AccentFrontendOptions = AccentFrontendOptions()
    max_dropped: Annotated[
        float | None,
        f"maximum percentage of unusable utterances ({AccentFeatureOptions.max_dropped:g}"
        f"; {BN_MAX_DROPPED_PERCENT:g} for bn)",
    ] = None
    linear: LinearOptions = LinearOptions()
    background: Annotated[BackgroundOptions, "supervector_"] = BackgroundOptions()
    gmm: Annotated[GmmOptions, "gmm_"] = GmmOptions()
    hlda: Annotated[HldaOptions, "hlda_"] = HldaOptions()
    mmi: Annotated[AccentMmiOptions, "mmi_"] = AccentMmiOptions()
    index: Annotated[IndexLmOptions, "gt_"] = IndexLmOptions()
    ubm: Annotated[UbmOptions, "ubm_"] = UbmOptions()
    backend: BackendOptions = BackendOptions()

    def __post_init__(self) -> None:
        if self.max_dropped is not None:
            require_between(self, 0, 100, "max_dropped")

    def get_feature_options(self, corpus_kind: str) -> AccentFeatureOptions:
        if self.max_dropped is not None:
            return AccentFeatureOptions(self.frontend, self.max_dropped)
        if corpus_kind == "bn":
            return AccentFeatureOptions(self.frontend, BN_MAX_DROPPED_PERCENT)
        return AccentFeatureOptions(self.frontend)


@dataclass(frozen=True)
class _EmbeddingDirectories:
    """The directories of an extractor, and of its embeddings of utterances and of crops."""

    extractor: Path
    utterances: Path
    crops: Path


def train_classifier(
    corpus: Path,
    model_dir: Path,
    work_dir: Path,
    method: ClassifierMethod,
    options: TrainOptions,
    jobs: Jobs,
) -> list[Path]:
    """Train a classifier on `corpus`, with the steps' outputs in `work_dir`, and export it.

    Return the directory with the held-out decisions, or one for each fold.
    """
    prepare_corpus(corpus, work_dir / "all", options.corpus)
    accents = set(read_data_dir(work_dir / "all").get_accents().values())
    if len(accents) < 2:
        actual = f"only one accent, {min(accents)}" if accents else "no accent labels"
        raise PyaccentError(
            f"{corpus} has {actual}, and a classifier needs two or more accents. Label the "
            "recordings as docs/corpora.md describes."
        )
    if method in ("auto", "encoder"):
        method = "encoder"
        encoder_name = options.encoder or DEFAULT_ENCODER
        logger.info(
            "Method: encoder, with %s. --method supervector is less accurate, with no download.",
            encoder_name,
        )
        prepare_encoder(encoder_name, work_dir / "encoder_extractor", layers=options.encoder_layers)
    audit_dir = work_dir / "audited"
    audit_corpus(work_dir / "all", audit_dir, jobs)
    corpus_notes = read_data_dir(audit_dir).metadata["corpus"]
    feature_options = options.get_feature_options(corpus_notes.get("kind", ""))
    data_dir = work_dir / "plp"
    make_accent_feats(audit_dir, data_dir, feature_options, jobs)

    is_linear = method in ("supervector", "encoder")
    has_test_set = options.fold or corpus_notes.get("has_test_set")
    if has_test_set or not is_linear:
        train_dir, dev_dir, _ = _split_sets(data_dir, work_dir, options.fold)
    else:
        train_dir = dev_dir = data_dir
    if is_linear:
        tested_dirs, system_dirs = _train_linear_system(work_dir, train_dir, method, options, jobs)
        backend_dir = system_dirs[0] / "backend"
    else:
        fusion_dir, system_dirs = _train_gmm_systems(work_dir, method, options, jobs)
        tested_dirs = [fusion_dir]
        backend_dir = fusion_dir / "backend"

    export_accent_model(train_dir, dev_dir, backend_dir, system_dirs, model_dir, audit=audit_dir)
    return tested_dirs


def _split_sets(data_dir: Path, output_directory: Path, fold: int) -> list[Path]:
    """Write the train, dev and test sets of `fold`, and return their directories."""
    for name in SET_NAMES:
        select_set(data_dir, name, output_directory / name, fold=fold)
    return [output_directory / name for name in SET_NAMES]


def _train_linear_system(
    work_dir: Path, train_dir: Path, method: ClassifierMethod, options: TrainOptions, jobs: Jobs
) -> tuple[list[Path], list[Path]]:
    """Return the directories of the tested systems, and in a list that of the system to export.

    If `train_dir` is the whole corpus, each fold is tested in turn, and the exported system is
    trained on all folds.
    """
    data_dir = work_dir / "plp"

    def embed_corpus(directory: Path, background_data: Path) -> _EmbeddingDirectories:
        """Embed the whole corpus. The supervectors' UBM is trained only on `background_data`."""
        embeddings = _EmbeddingDirectories(
            directory / f"{method}_extractor",
            directory / f"{method}_embeddings",
            directory / f"{method}_crops",
        )
        extractor = embeddings.extractor
        if method == "supervector":
            train_background(background_data, extractor, options.background)
        make_embeddings(data_dir, extractor, embeddings.utterances, jobs)
        make_embeddings(
            data_dir, extractor, embeddings.crops, jobs, crops=True, copies=options.crop_copies
        )
        return embeddings

    def train_system(
        embeddings: _EmbeddingDirectories, data_dirs: list[Path], system_dir: Path
    ) -> Path:
        extractor = embeddings.extractor
        train_linear(extractor, data_dirs, system_dir, options.linear, jobs, crops=embeddings.crops)
        held_out_dir = system_dir / HELD_OUT_DIRECTORY
        train_backend(held_out_dir, [held_out_dir], system_dir / "backend", options.backend)
        return system_dir

    def evaluate_fold(fold: int, embeddings: _EmbeddingDirectories) -> Path:
        fold_directory = work_dir / f"{method}_fold{fold}"
        *training_dirs, test_dir = _split_sets(embeddings.utterances, fold_directory, fold)
        system_dir = train_system(embeddings, training_dirs, fold_directory / method)
        scores_dir = system_dir / "scores_test"
        score_accents(test_dir, system_dir, scores_dir, jobs)
        decide_accents(test_dir, system_dir / "backend", [scores_dir], system_dir / "decide_test")
        return system_dir

    model_embeddings = embed_corpus(work_dir, train_dir)
    if train_dir != data_dir:
        system_dir = evaluate_fold(options.fold, model_embeddings)
        return [system_dir], [system_dir]

    tested_dirs = []
    for fold in sorted(set(get_speaker_folds(read_data_dir(data_dir)).values())):
        fold_embeddings = model_embeddings
        if method == "supervector":  # its background model must not see the fold's test speakers
            fold_directory = work_dir / f"{method}_fold{fold}"
            select_set(data_dir, "train", fold_directory / "plp_train", fold=fold)
            fold_embeddings = embed_corpus(fold_directory, fold_directory / "plp_train")
        tested_dirs.append(evaluate_fold(fold, fold_embeddings))
    final_dir = train_system(model_embeddings, [model_embeddings.utterances], work_dir / method)
    return tested_dirs, [final_dir]


def _train_gmm_systems(
    work_dir: Path, method: ClassifierMethod, options: TrainOptions, jobs: Jobs
) -> tuple[Path, list[Path]]:
    """Return the directory of the back end and decisions, and those of the systems it fuses."""
    train_dir = work_dir / "train"
    dev_dir = work_dir / "dev"
    if method == "ubm":
        fusion_dir = work_dir / "ubm"
        label_groups(train_dir, work_dir / "groups", jobs, regions=False)
        train_ubm(work_dir / "groups", fusion_dir, options.ubm, jobs)
        system_dirs = [fusion_dir]
    else:
        hlda_dir = work_dir / "hlda"
        mmi_dir = work_dir / "mmi_hlda"
        train_accent_gmms(train_dir, work_dir / "ml", options.gmm, jobs)
        train_hlda(train_dir, work_dir / "ml", hlda_dir, options.hlda, jobs)
        train_accent_gmms(train_dir, work_dir / "ml_hlda", options.gmm, jobs, hlda_dir=hlda_dir)
        train_accent_mmi(train_dir, dev_dir, work_dir / "ml_hlda", mmi_dir, options.mmi, jobs)
        make_index_seqs(train_dir, mmi_dir, work_dir / "indices", jobs)
        train_index_lms(train_dir, work_dir / "indices", work_dir / "gt", options.index, jobs)
        system_dirs = [mmi_dir, work_dir / "gt"]
        fusion_dir = work_dir / "gt_mmi_hlda"
    backend_dir = fusion_dir / "backend"
    for name in ("dev", "test"):
        scores_dirs = [system_dir / f"scores_{name}" for system_dir in system_dirs]
        for system_dir, scores_dir in zip(system_dirs, scores_dirs, strict=True):
            score_accents(work_dir / name, system_dir, scores_dir, jobs)
        if name == "dev":
            train_backend(dev_dir, scores_dirs, backend_dir, options.backend)
        decide_accents(work_dir / name, backend_dir, scores_dirs, fusion_dir / f"decide_{name}")
    return fusion_dir, system_dirs

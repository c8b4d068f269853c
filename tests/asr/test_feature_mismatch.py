"""Each step that takes a model and features reports how mismatched features differ."""

import shutil

import pytest

from pyaccent.frontend.description import format_feature_differences
from tests.support import run_pyaccent

RECOGNISER_COMMANDS = [
    "align-data {data} {asr_dir}/lang {asr_dir}/tri",
    "decode-data {asr_dir}/tri/graph {data} {asr_dir}/tri",
    "decode-by-accent {asr_dir}/tri/graph {data} {inputs_dir}/map",
    "train-map {data} {asr_dir}/lang {asr_dir}/tri",
    "make-denlats {data} {asr_dir}/lang {asr_dir}/tri",
    "train-mmi {data} {asr_dir}/lang {asr_dir}/tri {asr_dir}/tri/decode",
    "train-mmi-map {data} {asr_dir}/lang {asr_dir}/tri {asr_dir}/tri/decode",
    "cluster-speakers {data} {asr_dir}/lang {asr_dir}/tri",
    "adapt-lexicon {data} {asr_dir}/dict {asr_dir}/lang {asr_dir}/tri",
]
CLASSIFIER_COMMANDS = [
    "score-accents {data} {trained}/ml",
    "score-accents {data} {trained}/mmi_hlda",
    "score-accents {data} {inputs_dir}/lms",
    "predict-accents {data} {trained}/ml",
    "train-hlda {data} {trained}/ml",
    "train-accent-mmi {data} {trained}/dev {trained}/ml",
    "train-accent-mmi {trained}/train {data} {trained}/ml",
    "make-index-seqs {data} {trained}/ml",
    "make-embeddings {data} {inputs_dir}/background",
]


@pytest.fixture(scope="module")
def inputs_dir(asr_dir, trained, tmp_path_factory):
    """Features of another rate, size or kind for each task, and models for the commands above."""
    inputs_dir = tmp_path_factory.mktemp("other")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(inputs_dir)
        for command in (
            f"make-asr-feats --sample-frequency=8000 {asr_dir}/dev asr_rate",
            f"make-asr-feats --num-ceps=10 {asr_dir}/dev asr_size",
            f"make-accent-feats {asr_dir}/dev asr_kind",
            f"make-accent-feats --sample-frequency=6000 {trained}/dev accent_rate",
            f"make-accent-feats --delta-order=2 {trained}/dev accent_size",
            f"make-asr-feats {trained}/dev accent_kind",
            f"train-map --by=accent {asr_dir}/train {asr_dir}/lang {asr_dir}/tri map",
            f"make-index-seqs {trained}/train {trained}/ml indices",
            f"train-index-lms {trained}/train indices lms",
            f"train-background --order=2 {trained}/dev background",
        ):
            run_pyaccent(*command.split())
        shutil.copy(asr_dir / "dev/cmvn.scp", "asr_kind")
    return inputs_dir


@pytest.mark.parametrize("command", RECOGNISER_COMMANDS)
def test_a_recogniser_names_the_difference(cli, asr_dir, inputs_dir, command):
    for data, message in {
        "asr_rate": "sample-frequency is 8000, not 16000",
        "asr_size": "num-ceps is 10, not 13; their dimension is 11, not 14",
        "asr_kind": "features for accents, not pyaccent's PLP features for recognition",
    }.items():
        arguments = command.format(
            data=inputs_dir / data, asr_dir=asr_dir, inputs_dir=inputs_dir
        ).split()
        assert message in cli(*arguments, "out", status=1).err


@pytest.mark.parametrize("command", CLASSIFIER_COMMANDS)
def test_a_classifier_names_the_difference(cli, trained, inputs_dir, command):
    for data, message in {
        "accent_rate": "sample-frequency is 6000, not 8000",
        "accent_size": "delta-order is 2, not 3",
        "accent_kind": "features for recognition, not pyaccent's PLP features for accents",
    }.items():
        arguments = command.format(
            data=inputs_dir / data, trained=trained, inputs_dir=inputs_dir
        ).split()
        assert message in cli(*arguments, "out", status=1).err


def test_train_linear_rejects_frame_level_features(cli, trained, inputs_dir):
    stderr = cli("train-linear", inputs_dir / "background", trained / "dev", "out", status=1).err
    assert "but pyaccent's PLP features for accents" in stderr


def test_features_copied_without_frontend_json_are_identified_by_their_archive(
    cli, trained, inputs_dir
):
    shutil.copytree(
        inputs_dir / "accent_rate", "copy", ignore=shutil.ignore_patterns(".*", "*.json")
    )
    stderr = cli("score-accents", "copy", trained / "ml", "out", status=1).err
    assert "sample-frequency is 6000" in stderr


def test_a_filter_that_only_one_description_names_is_a_difference():
    unfiltered = {"delta_order": 3}
    filtered = unfiltered | {"low_pass_freq": 3400.0}
    assert format_feature_differences(filtered, unfiltered) == "low-pass-freq is 3400, not 0"
    assert format_feature_differences(unfiltered, filtered) == "low-pass-freq is 0, not 3400"


def copy_features_without_origin(cli, source):
    shutil.copytree(source, "copy", ignore=shutil.ignore_patterns(".*", "*.json", "feats.*"))
    cli("copy-feats", f"scp:{source}/feats.scp", "ark,scp:copy.ark,copy/feats.scp")
    return "copy"


@pytest.mark.parametrize(
    ("name", "message"),
    [("asr_size", "their dimension is 11, not 14"), ("asr_rate", "no record of how its features")],
)
def test_a_recogniser_refuses_features_of_unrecorded_origin(
    cli, asr_dir, inputs_dir, name, message
):
    data = copy_features_without_origin(cli, inputs_dir / name)
    assert (
        message
        in cli("decode-data", asr_dir / "tri/graph", data, asr_dir / "tri", "o", status=1).err
    )


def test_a_classifier_accepts_features_once_their_origin_is_recorded(cli, trained):
    data = copy_features_without_origin(cli, trained / "dev")
    error = cli("score-accents", data, trained / "ml", "out", status=1).err
    assert "copy the model's frontend.json into copy" in error
    shutil.copy(trained / "ml/frontend.json", data)
    cli("score-accents", data, trained / "ml", "out")

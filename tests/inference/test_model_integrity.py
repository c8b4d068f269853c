"""A model with a missing or changed file is refused, and the error names the file."""

import hashlib
import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import pyaccent
from pyaccent.io.tables import write_matrix
from tests.support import ROOT, synthesise_speech, write_wav

CLASSIFIERS = ROOT / "tests/accent/stored"
RECOGNISERS = ROOT / "tests/asr/stored"


def list_files(directory):
    paths = (path for path in Path(directory).rglob("*") if path.is_file())
    return sorted(path.relative_to(directory).as_posix() for path in paths)


def export_recogniser(cli, *options):
    """Export the parts of the stored speaker-adaptive recogniser again, as `model`."""
    parts = shutil.copytree(RECOGNISERS / "2", Path("parts"), dirs_exist_ok=True)
    weights = json.loads((parts / "model.json").read_text())["weights"]
    Path("score").mkdir(exist_ok=True)
    Path("score/weights.json").write_text(json.dumps(weights))
    names = ("system", "graph", "graph", "../score", "partitioner")
    cli("export-asr-model", *options, *((parts / name).resolve() for name in names), "model")
    return Path("model")


def find_unreported_deletions(directory, names):
    """Return the `names` without which `directory` opens, or fails with another file's name."""
    unreported = []
    for name in names:
        (directory / name).rename("removed")
        try:
            pyaccent.load(directory)
            unreported.append(name)
        except pyaccent.PyaccentError as error:
            if str(directory / name) not in str(error):
                unreported.append(name)
        Path("removed").rename(directory / name)
    return unreported


@pytest.fixture(params=["classifier", "recogniser"])
def exported_model(request, cli, trained):
    if request.param == "recogniser":
        return export_recogniser(cli)
    return shutil.copytree(trained / "model", Path("model"))


def list_model_files(directory):
    metadata_pattern = re.compile(r"model\.json|step\.json|log/.*|\..*")
    return [name for name in list_files(directory) if not metadata_pattern.fullmatch(name)]


def test_every_missing_file_of_a_new_model_is_named(exported_model):
    assert find_unreported_deletions(exported_model, list_model_files(exported_model)) == []


def test_every_changed_file_of_a_new_model_is_named(exported_model):
    for name in list_model_files(exported_model):
        path = exported_model / name
        original = path.read_bytes()
        path.unlink()  # it may be a hard link
        path.write_bytes(original[:-1] + b"\x01")
        with pytest.raises(pyaccent.PyaccentError, match=re.escape(f"{path} does not match")):
            pyaccent.load(exported_model)
        path.write_bytes(original)


def test_model_json_has_the_kind_and_standard_checksums(cli, trained):
    metadata = json.loads((export_recogniser(cli) / "model.json").read_text())
    tree = Path("model/system/tree").read_bytes()
    expected = {"size": len(tree), "sha256": hashlib.sha256(tree).hexdigest()}
    assert (metadata["kind"], metadata["files"]["system/tree"]) == ("recogniser", expected)
    assert json.loads((trained / "model/model.json").read_text())["kind"] == "classifier"


def test_an_added_file_is_refused_only_if_it_would_be_read(cli):
    model = export_recogniser(cli)
    for name in ("README.md", "system/._final.alimdl"):
        (model / name).write_text("ignored")
    pyaccent.load(model)
    write_matrix(model / "system/final.mat", np.eye(3, dtype=np.float32))
    with pytest.raises(pyaccent.PyaccentError, match=r"system/final\.mat is not listed"):
        pyaccent.load(model)


def test_a_large_file_is_hashed_again_only_after_a_write(cli, monkeypatch):
    model = export_recogniser(cli)
    monkeypatch.setenv("XDG_CACHE_HOME", str(Path("cache").absolute()))
    monkeypatch.setattr("pyaccent.io.manifest.MIN_CACHED_BYTES", 0)
    pyaccent.load(model)
    with monkeypatch.context() as patch:
        patch.delattr(hashlib, "file_digest")
        pyaccent.load(model)
    path = model / "system/tree"
    status = path.stat()
    path.write_bytes(bytes(status.st_size))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    with pytest.raises(pyaccent.PyaccentError, match="system/tree does not match"):
        pyaccent.load(model)


@pytest.mark.parametrize(
    "source", ["accent/stored/1", "accent/stored/2", "asr/stored/1", "asr/stored/2", "asr/stored/3"]
)
def test_every_needed_file_of_a_released_format_is_named(source):
    model = shutil.copytree(ROOT / "tests" / source, Path("model"))
    unused = re.compile(
        r"heard|fingerprints|.*/progress.tsv|system\d/.*frontend.json|system/phones.txt"
        r"|graph/tree|graph/phones/optional_silence.int|partitioner/.*\.gmm"
    )
    names = [name for name in list_model_files(model) if not unused.fullmatch(name)]
    if "system/final.alimdl" in names:  # the stored models were stripped of this record
        history = [
            {"step": "train_triphones", "options": {"sat": False}},
            {"step": "train_triphones", "options": {"sat": True}},
            {"step": "make_graph", "options": {}},
        ]
        (model / "step.json").write_text(json.dumps({"files": ["system"], "history": history}))
    assert find_unreported_deletions(model, names) == []


def test_a_released_encoder_classifier_needs_its_moments(cli):
    model = shutil.copytree(CLASSIFIERS / "2", Path("model"))
    shutil.rmtree(model / "system0/extractor")
    shutil.copytree(RECOGNISERS / "3/system/encoder", model / "system0/extractor")
    hidden_size = 16
    write_matrix(model / "system0/linear.mat", np.ones((3, 2 * hidden_size + 1), np.float32))
    write_matrix(model / "system0/moments.mat", np.ones((2, hidden_size), np.float32))
    audio = write_wav("a.wav", synthesise_speech())
    cli("classify", model, audio)
    (model / "system0/moments.mat").unlink()
    assert "model/system0/moments.mat" in cli("classify", model, audio, status=1).err


@pytest.mark.parametrize(("version", "name"), [("1", "heard"), ("2", "fingerprints")])
def test_evaluate_needs_the_record_of_the_training_data(cli, corpus, version, name):
    model = shutil.copytree(CLASSIFIERS / version, Path("model"))
    (model / name).unlink()
    assert f"model/{name}" in cli("evaluate", model, corpus, status=1).err

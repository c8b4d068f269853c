"""pyaccent installed from a wheel or a git URL, and the recipe that `pyaccent init` writes."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pyaccent.corpora.demo import synthesise_utterance
from pyaccent.corpora.entries import CorpusEntry
from tests.support import ROOT, skip_or_fail, write_files

PIP = [sys.executable, "-m", "pip", "--quiet"]


def run_command(*command, status=0, **variables):
    """Run `command` with `variables` and without PYTHONPATH, and assert its exit `status`."""
    environment = os.environ | variables
    environment.pop("PYTHONPATH", None)
    process = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, env=environment
    )
    assert process.returncode == status, process.stderr
    return process


def read_files(directory):
    """Return (bytes, whether executable) for each file under `directory`, by relative path."""
    return {
        str(path.relative_to(directory)): (path.read_bytes(), os.access(path, os.X_OK))
        for path in Path(directory).rglob("*")
        if path.is_file()
    }


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    """A virtual environment with the wheel, installed from binaries with no compiler on PATH."""
    parent_dir = tmp_path_factory.mktemp("installed")
    venv_dir = parent_dir / "my env"
    run_command(*PIP, "wheel", "--no-deps", "--no-build-isolation", "-w", parent_dir, ROOT)
    run_command(sys.executable, "-m", "venv", "--without-pip", venv_dir)
    command = [*PIP, "--python", venv_dir / "bin/python", "install", "--only-binary", ":all:"]
    command += ["--no-compile", "--retries=1", "-c", ROOT / "requirements/runtime.txt"]
    try:
        run_command(*command, *parent_dir.glob("*.whl"), PATH=str(venv_dir / "bin"))
    except AssertionError as error:
        if "Retrying" in str(error):
            skip_or_fail("pip cannot reach its index")
        raise
    # Reuse the checkout's compiled kernels, except those of gmm/, which test compilation.
    cache_dir = parent_dir / "pyaccent"
    cache_dir.mkdir()
    for kernel_path in ROOT.glob("pyaccent/*/__pycache__/*.o"):
        if kernel_path.parents[1].name != "gmm":
            shutil.copy(kernel_path, cache_dir)
    # classify calls this kernel and train does not, and the checkout may not have compiled it.
    script = (
        "import numpy; from pyaccent.diarisation.viterbi import find_best_labels; "
        "find_best_labels(numpy.zeros((2, 2)), 1)"
    )
    run_command(venv_dir / "bin/python", "-P", "-c", script, XDG_CACHE_HOME=str(parent_dir))
    return venv_dir


@pytest.fixture
def run_installed(environment):
    """A function that runs the installed `pyaccent`, with only its environment on PATH."""
    variables = {"PATH": str(environment / "bin"), "XDG_CACHE_HOME": str(environment.parent)}
    return lambda *arguments, status=0: run_command(
        "pyaccent", *arguments, status=status, **variables
    )


def test_a_plain_installation_trains_classifies_and_evaluates(run_installed, corpus):
    process = run_installed(
        "train", "--method=supervector", "--supervector-order=8", "--fold=1", corpus, "model"
    )
    assert "Compiling" in process.stderr
    process = run_installed("classify", "model", corpus / "north/n00/0.wav")
    assert process.stdout.splitlines()[1].split("\t")[1] == "north"
    assert "Compiling" not in process.stderr
    table = run_installed("evaluate", "model", corpus).stdout
    header, row = (line.split("\t") for line in table.splitlines())
    assert float(row[header.index("balanced_accuracy")]) > 70


def test_a_plain_installation_transcribes_and_names_missing_optional_packages(
    run_installed, require, trained
):
    require("espeak-ng")
    text = "my father bought a glass of water near the sea"
    synthesise_utterance(Path(), (0, CorpusEntry("", Path("a.wav"), "american", "m1", text)))
    stdout = run_installed("transcribe", ROOT / "tests/asr/stored/2", "a.wav").stdout
    assert stdout == f"a.wav\t{text.upper()}\n"
    line = run_installed("classify", trained / "model", "a.wav", status=1).stderr.splitlines()[-1]
    assert line.endswith("my env/bin/python' -m pip install kenlm")
    assert run_installed("train", "--method=gmm", ".", "model", status=1).stderr == f"{line}\n"
    write_files("data", text="a 42 books\n", wav_scp="a a.wav\n")
    assert "pip install num2words" in run_installed("prepare-dict", "data", "dict", status=1).stderr


def test_a_git_url_installs_the_same_files_as_the_wheel(environment, require):
    require("git")
    git = "git", "--git-dir=repository", f"--work-tree={ROOT}"
    run_command("git", "init", "--bare", "repository")
    run_command(*git, "add", "--all")
    run_command(
        *git, "-c", "user.name=test", "-c", "user.email=", "commit", "--no-gpg-sign", "-m", "All"
    )
    url = f"git+{Path('repository').absolute().as_uri()}"
    options = "--no-deps", "--no-build-isolation", "--no-compile", "--target=from_git"
    run_command(*PIP, "install", *options, url)
    (package,) = environment.glob("lib/*/site-packages/pyaccent")
    from_wheel = {
        name: entry for name, entry in read_files(package).items() if "__pycache__" not in name
    }
    assert read_files("from_git/pyaccent") == from_wheel
    assert from_wheel["recipe/run.sh"] == ((ROOT / "run.sh").read_bytes(), True)


def test_the_recipe_from_init_runs_with_the_installed_package(
    run_installed, environment, corpus, trained
):
    run_installed("init", "my recipe")
    # Link the optional packages, which the recipe's set-up would take minutes to build.
    packages = Path("my recipe/.packages")
    packages.mkdir()
    site_packages = Path(importlib.util.find_spec("kenlm").origin).parent
    for pattern in ("*kenlm*", "num2words"):
        for path in site_packages.glob(pattern):
            (packages / path.name).symlink_to(path)
    os.chdir("my recipe")
    variables = {"PATH": os.defpath, "XDG_CACHE_HOME": str(environment.parent)}
    run_command(
        "./run.sh", "--corpus=folders", f"--corpus-dir={corpus}", "--stop-stage=4", **variables
    )
    assert Path("exp/ml/0.gmm").read_bytes() == (trained / "ml/0.gmm").read_bytes()
    assert not Path(".venv").exists()
    import_script = ". ./path.sh; python -c 'import pyaccent; print(pyaccent.__file__)'"
    assert run_command("bash", "-c", import_script, **variables).stdout.startswith(str(environment))


def test_init_rejects_a_directory_that_it_did_not_create(cli):
    write_files("mine", notes="x")
    for name in ("mine", "mine/notes", ROOT):
        assert "init did not make it" in cli("init", name, status=1).err
    assert read_files("mine") == {"notes": (b"x", False)}


def test_init_updates_only_the_files_that_the_user_has_not_edited(cli, monkeypatch):
    monkeypatch.setattr("pyaccent.cli.init.get_recipe_directory", lambda: Path("source"))
    write_files("source/conf", unedited="1", edited="1", both="1", dropped="1", dropped_edited="1")
    Path("recipe").mkdir()
    cli("init", "recipe")
    write_files("recipe/conf", edited="mine", both="mine", dropped_edited="mine", added="mine")
    shutil.rmtree("source")
    write_files("source/conf", unedited="2", edited="1", both="2", added="2")
    assert "Merge conf/both.new" in cli("init", "recipe").err
    assert "Merge" not in cli("init", "recipe").err
    assert {name: content for name, (content, _) in read_files("recipe/conf").items()} == {
        **dict.fromkeys(["edited", "both", "dropped_edited", "added"], b"mine"),
        **dict.fromkeys(["unedited", "both.new", "added.new"], b"2"),
    }

"""A step runs again when its code changes, or when PYACCENT_FORCE is set."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pyaccent.runtime.step import step
from tests.support import ROOT, write_files

USER_STEP = """
from pathlib import Path
from pyaccent.runtime.step import step

@step
def write_word(out_dir):
    from words import WORD
    print("ran")
    (out_dir / "word").write_text(WORD)

write_word(Path("out"))
"""


def run_python(*arguments, **variables):
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"} | variables
    command = [sys.executable, *arguments]
    return subprocess.check_output(command, env=environment, text=True, stderr=subprocess.STDOUT)


def append_text(path, text):
    Path(path).write_text(Path(path).read_text() + text)


def test_a_users_step_reruns_after_a_change_to_a_lazily_imported_module():
    files = {"__init__.py": "from .first import WORD\n", "first.py": "WORD = 'old'\n"}
    write_files("words", **files, **{"unused.py": ""})
    Path("my_step.py").write_text(USER_STEP)
    assert run_python("my_step.py") == "ran\n"
    append_text("words/unused.py", "WORD = 'unused'\n")
    assert run_python("my_step.py") == ""
    Path("words/first.py").write_text("WORD = 'new'  # of another size, or the .pyc is kept\n")
    run_python("my_step.py")
    assert Path("out/word").read_text() == "new"
    Path("my_step.py").write_text(USER_STEP.replace("(WORD)", "(WORD.upper())"))
    run_python("my_step.py")
    assert Path("out/word").read_text() == "NEW"


def test_a_step_reruns_only_after_a_change_to_a_pyaccent_module_that_it_imports():
    shutil.copytree(ROOT / "pyaccent", "pyaccent")
    Path("words.py").write_text("from pyaccent.arrays import WORD\n")
    append_text("pyaccent/arrays.py", "WORD = 'old'\n")
    Path("my_step.py").write_text(USER_STEP)
    run_python("my_step.py")
    append_text("pyaccent/steps/decode_data.py", "UNRELATED = 1\n")
    assert run_python("my_step.py") == ""
    append_text("pyaccent/arrays.py", "WORD = 'new'\n")
    run_python("my_step.py")
    assert Path("out/word").read_text() == "new"


@pytest.mark.parametrize(("value", "expected_run_count"), [("true", 3), ("false", 1)])
def test_force_neither_skips_a_step_nor_links_its_output(monkeypatch, value, expected_run_count):
    calls = []

    @step
    def write_nothing(out_dir):
        calls.append(out_dir)

    monkeypatch.setenv("PYACCENT_FINISHED", "finished")
    write_nothing(Path("first"))
    monkeypatch.setenv("PYACCENT_FORCE", value)
    write_nothing(Path("first"))
    write_nothing(Path("second"))
    assert len(calls) == expected_run_count


def test_a_change_in_a_subdirectory_of_a_steps_output_reruns_the_next_step():
    @step
    def write_nested(out_dir, word):
        write_files(out_dir / "nested", word=word)

    @step
    def copy_nested(in_dir, out_dir):
        shutil.copy(in_dir / "nested/word", out_dir)

    for word in ("old", "new"):
        write_nested(Path("first"), word)
        copy_nested(Path("first"), Path("second"))
        assert Path("second/word").read_text() == word

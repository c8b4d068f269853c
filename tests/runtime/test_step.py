"""The `step` decorator: caching, atomic output, reuse and checkpoints."""

import shutil
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from pyaccent.errors import PyaccentError
from pyaccent.io.atomic import open_atomic_directory
from pyaccent.io.tables import write_archive
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.resume import map_with_checkpoints
from pyaccent.runtime.step import read_step_history, step
from tests.support import load_table, write_files


@pytest.fixture
def scale():
    """Return a step that writes its `factor` to an archive, and counts its runs."""

    @step
    def scale(in_dir: Path, out_dir: Path, *, factor: int = 1) -> None:
        scale.run_count += 1
        with write_archive(out_dir / "x.ark") as write:
            write("x", np.array([factor]))
            if factor < 0:
                raise PyaccentError("negative")

    scale.run_count = 0
    Path("audio.wav").write_text("1")
    write_files("in", wav_scp="a audio.wav\n", text="a one\n")
    return scale


def test_a_step_reruns_only_when_an_input_option_or_output_changes(scale):
    changes = [
        lambda: None,
        lambda: Path("in/text").write_text("a two\n"),
        lambda: Path("audio.wav").write_text("22"),
        lambda: Path("out/x.scp").unlink(),
    ]
    for expected_run_count, change in enumerate(changes, 1):
        change()
        scale(Path("in"), Path("out"))
        scale(Path("in"), Path("out"))
        assert scale.run_count == expected_run_count
    scale(Path("in"), Path("out"), factor=2)
    assert read_step_history(Path("out")) == [{"step": "scale", "options": {"factor": 2}}]


def test_a_moved_output_is_rewritten(scale):
    scale(Path("in"), Path("out"))
    shutil.move("out", "moved")
    scale(Path("in"), Path("moved"))
    assert load_table("scp:moved/x.scp")["x"] == 1


def test_a_failure_keeps_the_old_output_and_logs_why(scale, caplog):
    caplog.set_level("DEBUG", "pyaccent")
    scale(Path("in"), Path("out"), factor=3)
    with pytest.raises(PyaccentError):
        scale(Path("in"), Path("out"), factor=-1)
    assert load_table("scp:out/x.scp")["x"] == 3
    assert "negative" in Path("out/log/scale.log").read_text()


def test_a_linked_output_survives_a_change_to_its_source(scale, monkeypatch):
    monkeypatch.setenv("PYACCENT_FINISHED", "finished")
    scale(Path("in"), Path("a"), factor=3)
    scale(Path("in"), Path("b"), factor=3)
    assert scale.run_count == 1
    scale(Path("in"), Path("a"), factor=4)
    assert load_table("scp:b/x.scp")["x"] == 3


@pytest.mark.parametrize(
    ("output_name", "message"), [("user_directory", "did not make it"), ("in", "an input too")]
)
def test_a_users_directory_or_an_input_is_refused_as_output(scale, output_name, message):
    write_files("user_directory", notes="user data")
    with pytest.raises(PyaccentError, match=message):
        scale(Path("in"), Path(output_name))
    assert [path.name for path in Path("user_directory").iterdir()] == ["notes"]


def test_an_incomplete_input_is_refused(scale):
    scale(Path("in"), Path("out"))
    Path("out/step.json").unlink()  # the last file that a step moves into place
    with pytest.raises(PyaccentError, match="out is unfinished"):
        scale(Path("out"), Path("next"))
    scale(Path("in"), Path("out"))
    scale(Path("out"), Path("next"))


def test_a_locked_output_is_refused(scale):
    with (
        open_atomic_directory(Path("out"), "scale"),
        pytest.raises(PyaccentError, match="another run"),
    ):
        scale(Path("in"), Path("out"))


def test_checkpoints_are_loaded_only_for_the_same_inputs():
    calls = []

    @step
    def compute_squares(in_dir: Path, out_dir: Path) -> None:
        def compute_square(number):
            calls.append(number)
            if len(calls) in (3, 6):
                raise KeyboardInterrupt
            return number * number

        (out_dir / "x").write_text(
            str([*map_with_checkpoints(Jobs(1), compute_square, range(4), "Squaring")])
        )

    for text in ("one", "two"):
        write_files("in", text=text)
        with pytest.raises(KeyboardInterrupt):
            compute_squares(Path("in"), Path("out"))
    compute_squares(Path("in"), Path("out"))
    assert calls == [0, 1, 2, 0, 1, 2, 2, 3]
    assert Path("out/x").read_text() == "[0, 1, 4, 9]"
    assert not Path("out/.resume").exists()


def test_same_named_fields_of_two_option_classes_are_both_in_the_fingerprint():
    @dataclass
    class PriorOptions:
        tau: int

    @step
    def add(out_dir, first, second):
        (out_dir / "sum").write_text(str(first.tau + second.tau))

    for first_tau, second_tau in ((1, 10), (2, 10), (2, 20)):
        add(Path("out"), PriorOptions(first_tau), PriorOptions(second_tau))
        assert Path("out/sum").read_text() == str(first_tau + second_tau)

"""The command line that a step logs and prints, and how commands are found."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pyaccent.cli.main import find_command, list_commands
from pyaccent.cli.parser import parse_arguments
from pyaccent.runtime.command_line import format_step_command, join_shell_words
from pyaccent.runtime.step import step
from tests.support import ROOT, hash_output_files, write_files, write_wav

NEW_STEP = '''
from pathlib import Path

from {step_module} import step


@step
def write_greeting(name: str, out_dir: Path, *, count: int = 1) -> None:
    """Write a greeting."""
    (out_dir / "greeting").write_text(count * name)
'''


@pytest.fixture
def data_dir():
    write_wav("a.wav")
    return write_files("it's data", wav_scp="a a.wav\n", utt2spk="a a\n")


def read_first_line(log_path):
    return Path(log_path).read_text().splitlines()[0]


def run_in_shell(command, **variables):
    """Run `command` in bash, from a directory other than the test's, and return its output."""
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | {"PATH": search_path} | variables
    return subprocess.check_output(["bash", "-c", command], cwd="/", env=environment)


def test_the_first_line_of_a_log_reruns_the_command(cli, data_dir):
    cli("make-accent-feats", "--vad", "false", data_dir, "out")
    line = read_first_line("out/log/make_accent_feats.log")
    command = shlex.join(["pyaccent", "make-accent-feats", "--vad", "false", "it's data", "out"])
    assert line == f"cd {shlex.quote(os.getcwd())} && {command}"
    expected = hash_output_files(Path("out"))
    shutil.rmtree("out")
    run_in_shell(line)
    assert hash_output_files(Path("out")) == expected != {}


def test_the_first_line_of_a_log_reruns_a_call_from_python(data_dir):
    function = find_command("make-accent-feats")
    function(**parse_arguments(function, "", ["--vad=false", "--nj=1", str(data_dir), "out"]))
    line = read_first_line("out/log/make_accent_feats.log")
    expected = hash_output_files(Path("out"))
    shutil.rmtree("out")
    run_in_shell(line)
    assert hash_output_files(Path("out")) == expected != {}


def test_each_step_of_train_logs_its_own_command(trained):
    log_paths = sorted(trained.glob("*/log/*.log"))
    assert len(log_paths) > 5
    for log_path in log_paths:
        assert log_path.stem in read_first_line(log_path).replace("-", "_").partition(" && ")[2]


@pytest.mark.parametrize(
    "command",
    [
        "make-accent-feats --vad=false --nj=3 '--cmd=slurm.sh --mem 1G' 'my data' out",
        "train-backend dev scores1 scores2 out",
        "train-accent-gmms --hlda-dir=hlda --shared=true -- -data out",
        "rescore-lattices --acoustic-scale=1e-05 lang decode out",
        "train --mmi-e=3.5 corpus model",
    ],
)
def test_formatting_a_command_is_the_inverse_of_parsing_it(command):
    name, *arguments = shlex.split(command)
    function = find_command(name)
    assert (
        format_step_command(function, parse_arguments(function, name, arguments))
        == f"pyaccent {command}"
    )


def test_any_word_is_quoted_on_one_line():
    words = ["", "a b", "it's", "$HOME", "two\nlines 'and' \\n\t1", "é", os.fsdecode(b"caf\xe9")]
    line = join_shell_words(["printf", r"%s\0", *words])
    assert line.isprintable()
    assert run_in_shell(line).split(b"\0")[:-1] == [os.fsencode(word) for word in words]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--nj", "0", "--cmd", ""], ""),
        (["--cmd=", "--nj=0", "--vad=false"], "--vad=false "),
        (["--nj", "2", "--cmd", ""], "--nj 2 "),
        (["--nj=2", "--nj=0"], "--nj=2 --nj=0 "),
    ],
)
def test_a_script_prints_its_command_in_the_recipe(cli, data_dir, monkeypatch, options, expected):
    monkeypatch.setenv("PYACCENT_STAGE", "2")
    monkeypatch.setenv("PYACCENT_CALLED_AS", str(Path.cwd() / "steps/make_accent_feats.sh"))
    stderr = cli("make-accent-feats", *options, data_dir, "out").err
    command = f"steps/make_accent_feats.sh {expected}{shlex.quote(str(data_dir))} out"
    assert stderr.splitlines()[0] == command
    assert read_first_line("out/log/make_accent_feats.log").endswith(f" && {command}")


def test_no_command_is_printed_outside_the_recipe_or_for_internals(cli, data_dir, monkeypatch):
    monkeypatch.setenv("PYACCENT_CALLED_AS", "steps/script.sh")
    assert "script.sh" not in cli("make-accent-feats", data_dir, "out").err
    monkeypatch.setenv("PYACCENT_STAGE", "2")
    monkeypatch.setenv("PYACCENT_CALLED_AS", "steps/script.sh")
    assert cli("select-current-systems", "a").err == ""


def test_every_system_is_current_without_a_state_directory(cli):
    assert cli("select-current-systems", "--fold-count=5", "a", "b", "c").out == "0\n1\n2\n"


def test_every_listed_command_exists_and_is_in_the_help(cli):
    help_words = cli("--help").out.replace(",", " ").split()
    assert "train-mono" in list_commands()
    for name in list_commands():
        assert name in help_words
        assert f"usage: pyaccent {name}" in cli(name, "--help").out


def test_a_module_in_the_steps_package_is_a_command():
    shutil.copytree(ROOT / "pyaccent", "pyaccent", ignore=shutil.ignore_patterns("__pycache__"))
    source = NEW_STEP.format(step_module=step.__module__)
    write_files("pyaccent/steps", **{"write_greeting.py": source, "fail.py": "raise SystemExit(9)"})
    python = f"cd {shlex.quote(os.getcwd())} && python"
    assert b" write-greeting" in run_in_shell(f"{python} -m pyaccent --help")
    assert b"\n  <name>\n" in run_in_shell(f"{python} -m pyaccent write-greeting --help")

    call = "from pyaccent.steps.write_greeting import *; write_greeting('a', Path('out'), count=2)"
    run_in_shell(f"{python} -c {shlex.quote(call)}")
    line = read_first_line("out/log/write_greeting.log")
    assert line.endswith(" && pyaccent write-greeting --count=2 a out")
    shutil.rmtree("out")
    run_in_shell(line, PYTHONPATH=os.getcwd())
    assert Path("out/greeting").read_text() == "aa"

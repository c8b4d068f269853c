"""Help, usage errors and start-up imports of the commands."""

import subprocess
import sys
from pathlib import Path

import pytest

from pyaccent.cli.main import list_commands


@pytest.mark.parametrize("command", list_commands())
def test_every_command_prints_its_usage(cli, command):
    usage = cli(command, "--help").out.partition("\n")[0]
    assert usage.startswith(f"usage: pyaccent {command} ")
    has_positional_arguments = "<" in usage
    if has_positional_arguments:
        assert usage in cli(command, status=2).err


@pytest.mark.parametrize(
    "command", ["train", "classify", "evaluate", "transcribe", "diarise", "align", "init"]
)
def test_the_help_of_a_main_command_has_an_example(cli, command):
    _, _, examples = cli(command, "--help").out.partition("\nExample")
    assert f"\n  pyaccent {command} " in examples


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("clasify", "Did you mean classify?"),
        ("add-deltas --delta-ordr=2 ark:a ark:b", "--delta-ordr"),
        ("add-deltas --delta-order=two ark:a ark:b", "expected a whole number, not 'two'"),
        ("train --mmi-e=0 a b", "--mmi-e is 0"),
        ("train --vad=perhaps a b", "expected true or false"),
        ("add-deltas --config=conf ark:a ark:b", "conf:2: there is no option --typo"),
    ],
)
def test_wrong_usage_exits_with_2(cli, arguments, message):
    Path("conf").write_text("--delta-order=1\n--typo=1\n")
    assert message in cli(*arguments.split(), status=2).err


def test_table_tools_import_no_slow_packages():
    code = "import sys, pyaccent.cli.gmm_tools, pyaccent.cli.table_tools; print(*sys.modules)"
    process = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    imported_modules = set(process.stdout.split())
    assert "numpy" in imported_modules
    assert not {"matplotlib", "scipy", "av", "kenlm", "sentencepiece"} & imported_modules

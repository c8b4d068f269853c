"""docs/steps.md is current, and agrees with the steps' own help."""

import os
import re
import subprocess
import sys

import pytest

from pyaccent.cli.main import list_step_commands
from tests.support import ROOT

PAGE_PATH = ROOT / "docs/steps.md"


def test_the_page_is_current():
    process = subprocess.run(
        [sys.executable, "-m", "pyaccent.cli.step_reference"],
        env=os.environ | {"COLUMNS": "40"},
        capture_output=True,
        text=True,
        check=True,
    )
    remedy = "Run: python -m pyaccent.cli.step_reference >docs/steps.md"
    assert process.stdout == PAGE_PATH.read_text(), remedy


@pytest.mark.parametrize("command", list_step_commands())
def test_a_section_has_the_arguments_and_options_of_the_help(cli, command):
    help_text = cli(command, "--help").out
    name = command.replace("-", "_")
    section = PAGE_PATH.read_text().partition(f"\n## {name}\n\n")[2].partition("\n## ")[0]
    usage = section.partition("\n")[0]
    assert (ROOT / usage.split()[0]).is_file()

    expected_arguments = help_text.partition("\n")[0].partition("[--option value]...")[2]
    assert usage.endswith(expected_arguments)
    expected_options = set(re.findall(r"^  (--[\w-]+ [A-Z]+)", help_text, re.MULTILINE))
    options = re.findall(r"^\| `(--[^`]+)`", section, re.MULTILINE)
    options += re.findall(r"\[(--[\w-]+ [A-Z]+)\]", usage)
    assert set(options) == expected_options - {"--config FILE"}

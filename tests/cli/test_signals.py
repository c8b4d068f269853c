"""A signal ends a command wherever it arrives."""

import signal
import subprocess
import sys

import pytest

PROGRAM = """
import signal, time
from pyaccent.cli import main

class Finaliser:
    def __del__(self):
        signal.raise_signal({signal_number})

def dispatch_command(argv):
    Finaliser()
    time.sleep(10)
    return 0

signal.signal(signal.SIGINT, signal.default_int_handler)
main._dispatch_command = dispatch_command
main.main()
"""


@pytest.mark.parametrize("signal_number", [int(signal.SIGTERM), int(signal.SIGINT)])
def test_a_signal_during_a_finaliser_is_not_lost(signal_number):
    command = [sys.executable, "-c", PROGRAM.format(signal_number=signal_number)]
    process = subprocess.run(command, capture_output=True, text=True)
    assert (process.returncode, process.stderr) == (128 + signal_number, "")

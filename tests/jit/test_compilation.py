import os
import subprocess
import sys
from pathlib import Path

import pytest

PROGRAM = Path(__file__).with_name("kernel_program.py").read_text()
COMPILED_OUTPUT = "0 2 4 3; 0 2 4 3; compiled\n"
LOADED_OUTPUT = "0 2 4 3; 0 2 4 3; loaded\n"


@pytest.fixture(autouse=True)
def program_path():
    path = Path("program.py")
    path.write_text(PROGRAM)
    return path


def start_program(*arguments, check_bounds=False):
    environment = {
        "XDG_CACHE_HOME": str(Path("cache").absolute()),
        "PYACCENT_BOUNDS_CHECK": str(int(check_bounds)),
    }
    return subprocess.Popen(
        [sys.executable, "program.py", *arguments],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def run_program(*arguments, check_bounds=False):
    return start_program(*arguments, check_bounds=check_bounds).communicate()[0]


@pytest.mark.parametrize("is_source_directory_writable", [True, False])
def test_a_kernel_is_compiled_once_per_source_version(program_path, is_source_directory_writable):
    if not is_source_directory_writable:
        Path("__pycache__").touch()
    assert run_program() == COMPILED_OUTPUT
    assert run_program() == LOADED_OUTPUT
    program_path.write_text(PROGRAM.replace("FACTOR = 2", "FACTOR = 5"))
    assert run_program() == "0 5 10 3; 0 5 10 3; compiled\n"
    assert Path("cache").exists() != is_source_directory_writable


def test_concurrent_processes_compile_each_kernel_once():
    processes = [start_program() for _ in range(3)]
    outputs = [process.communicate() for process in processes]
    for stdout, stderr in outputs:
        assert stdout in (COMPILED_OUTPUT, LOADED_OUTPUT)
        assert stderr.count("a few seconds, once.") == ("compiling" in stderr)
    assert sum(stderr.count("compiling scale_values") for _, stderr in outputs) == 2


def test_a_killed_compiler_or_a_corrupt_cache_causes_recompilation():
    assert run_program("kill") == ""
    assert len(list(Path("__pycache__").glob(".*.partial"))) == 1
    assert run_program() == COMPILED_OUTPUT
    truncated_path, zeroed_path = Path("__pycache__").glob("*.o")
    truncated_path.write_bytes(truncated_path.read_bytes()[:200])
    zeroed_path.write_bytes(bytes(zeroed_path.stat().st_size))
    assert run_program() == COMPILED_OUTPUT
    assert run_program() == LOADED_OUTPUT


def test_without_a_writable_cache_it_runs_and_logs_the_remedy():
    for name in ("__pycache__", "cache"):
        Path(name).touch()
    stdout, stderr = start_program().communicate()
    assert stdout == COMPILED_OUTPUT
    assert "until XDG_CACHE_HOME names a writable directory" in stderr


def test_bounds_checks_are_part_of_the_cache_key():
    assert run_program() == COMPILED_OUTPUT
    assert run_program(check_bounds=True) == COMPILED_OUTPUT
    assert run_program(check_bounds=True) == LOADED_OUTPUT
    assert run_program() == LOADED_OUTPUT


def test_bounds_checks_detect_exactly_the_out_of_range_accesses():
    error = "kernel access_array: index {} is out of bounds for values, of size 20"
    expected_outputs = {
        "0:19": "19",
        "0:20": error.format(20),
        "0:-1": error.format(-1),
        "1:19": "0",
        "1:1000000000": error.format(1000000000),
        "2:4": "0",
        "2:5": error.format(20),
        "3:4": "0",
        "3:5": error.format(20),
        "3:-1": error.format(-1),
    }
    stdout = run_program("access", *expected_outputs, check_bounds=True)
    assert stdout.splitlines() == list(expected_outputs.values())

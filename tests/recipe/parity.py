"""Comparisons between what `pyaccent train` makes and what run.sh makes."""

import sys

from pyaccent.io.text import read_json
from tests.recipe.fault_injection import run_to_completion
from tests.support import assert_same_tables, hash_output_files, load_table


def run_train(*arguments):
    """Run in a subprocess, where BLAS has one thread as in run.sh, and so rounds the same."""
    run_to_completion([sys.executable, "-m", "pyaccent", "train", *arguments])


def assert_same_system(model_dir, system_dir):
    """Assert that an exported model holds the files and the back end of a system of run.sh."""
    exported_files, expected_files = (
        hash_output_files(model_dir / "system0"),
        hash_output_files(system_dir),
    )
    assert len(exported_files) >= 4
    assert exported_files == {name: expected_files.get(name) for name in exported_files}
    assert read_json(model_dir / "backend.json") == read_json(system_dir / "backend/backend.json")


def assert_same_posteriors(system_dir, expected_system_dir):
    assert_same_tables(
        load_table(f"scp:{system_dir}/decide_test/posteriors.scp"),
        load_table(f"scp:{expected_system_dir}/decide_test/posteriors.scp"),
    )

"""The files that `pyaccent init` copies."""

import os

from pyaccent.extras import get_recipe_directory


def test_the_recipe_is_copied_with_its_subdirectories(cli, tmp_path):
    cli("init", "recipe")
    source_dir = get_recipe_directory()
    source_paths = [*source_dir.glob("local/**/*.sh"), *source_dir.glob("benchmarks/README.md")]
    assert source_paths
    for source_path in source_paths:
        copy_path = tmp_path / "recipe" / source_path.relative_to(source_dir)
        assert copy_path.read_bytes() == source_path.read_bytes()
    assert os.access("recipe/run.sh", os.X_OK)
    assert not list(tmp_path.glob("recipe/benchmarks/*.py"))

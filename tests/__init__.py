"""Without this file, the name would go to a `tests` package that a dependency installs."""

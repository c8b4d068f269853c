"""The execution of steps: caching, checkpoints, staleness checks, threads and launchers."""

"""Corpus importers: one module for each corpus layout, listed in `registry.IMPORTERS`."""

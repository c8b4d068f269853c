"""Weighted finite-state transducers as arrays, and their files."""

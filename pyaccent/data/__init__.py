"""Kaldi data directories: reading, validation, subsets, and train, dev and test splits."""

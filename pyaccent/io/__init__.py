"""Kaldi tables and objects, audio, text files and atomic outputs."""

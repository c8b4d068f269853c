"""Graphs from transition ids to words, for decoding and for alignment."""

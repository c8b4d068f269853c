"""Viterbi beam search with lattice generation, and forced alignment."""

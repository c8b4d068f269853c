"""Lattices: files, determinisation, best paths, posteriors, rescoring and MBR decoding."""

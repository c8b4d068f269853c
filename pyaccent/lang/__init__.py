"""Lexicons, text normalisation, and Kaldi's dictionary and lang directories."""

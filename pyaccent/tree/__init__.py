"""Phonetic decision trees, which map a phone in context and a pdf class to a pdf."""

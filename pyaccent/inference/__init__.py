"""Inference with finished models: classifier, recogniser, Whisper, aligner and their results."""

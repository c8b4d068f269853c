"""Evaluation metrics: classification accuracy, calibration, word errors and significance."""

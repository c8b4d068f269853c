"""Diagonal-covariance GMMs: models, scoring, sufficient statistics and update rules."""

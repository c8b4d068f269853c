"""Algorithms of the GMM-HMM speech recogniser: training, adaptation, decoding and scoring."""

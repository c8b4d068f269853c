"""Linear transforms of features and means: HLDA, CMLLR (fMLLR) and MLLR."""

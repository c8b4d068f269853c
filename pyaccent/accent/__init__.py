"""Accent classification: the GMM systems of Choueiter, Zweig and Nguyen (2008), and embeddings."""

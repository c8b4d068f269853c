"""Feature extraction from audio, and the reading of a data directory's stored features."""

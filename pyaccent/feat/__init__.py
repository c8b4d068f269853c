"""Frame-level signal processing, with Kaldi's options and values."""

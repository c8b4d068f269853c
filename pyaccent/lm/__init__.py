"""N-gram models: estimated here, stored as ARPA, queried through KenLM."""

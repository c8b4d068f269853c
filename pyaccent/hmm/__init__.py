"""HMM topologies, the transition model, the acoustic model and alignments."""

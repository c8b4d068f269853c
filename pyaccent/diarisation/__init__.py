"""Speaker diarisation: speech segmentation, speaker clustering, gender labels and scoring."""

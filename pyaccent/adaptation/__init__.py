"""Adapting Whisper to a corpus with LoRA: training targets, batches and the training loop."""

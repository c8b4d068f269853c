"""Pretrained speech networks, run by ONNX Runtime from their published weights."""

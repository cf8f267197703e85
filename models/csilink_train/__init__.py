"""Training: networks, the samples that they learn from, the loop, and the export to ONNX."""

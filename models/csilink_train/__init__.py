"""Channel generation, networks, training and ONNX export."""

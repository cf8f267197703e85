"""The shipped models: each a folder with a manifest, its ONNX files and its tables."""

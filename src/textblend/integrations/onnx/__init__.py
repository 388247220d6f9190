"""Export a model to ONNX."""

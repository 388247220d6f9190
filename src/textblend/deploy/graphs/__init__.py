"""Each kind of model as an ONNX graph, built from the arrays of its file."""

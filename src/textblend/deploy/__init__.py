"""A model where users work: other libraries, ONNX, a server and Ray."""

"""scikit-learn, ONNX export, the HTTP server and Ray."""

"""Export a model to ONNX.

`export` writes and checks the files. `graph` builds the model's graph with the helpers in
`builder`, and takes the part for each torch network from `networks`.
"""

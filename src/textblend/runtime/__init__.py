"""Model files, and prediction from lookup tables. Nothing here imports torch.

Loading goes from bytes (`container`) to checked contents (`model_file`) to a `Model` (`model`).
The default model is a `table_model`: the convolutions of its `student` become lookup `tables`,
which one of the `kernels` runs. Those are the C library in native/ and the NumPy `reference` that
specifies it. Training makes its models with `building`.
"""

"""The tables of the `speed` benchmark, one a file, beside the `sets` and the `calls` they time."""

"""The benchmarks. Each module here and in `papers` is a command: see README.md."""

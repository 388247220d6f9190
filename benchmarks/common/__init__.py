"""Code that the benchmarks share. Nothing here is a command."""

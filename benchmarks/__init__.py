"""Every published figure, one command each: see docs/benchmarks.md."""

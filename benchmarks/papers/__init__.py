"""Benchmarks that repeat the experiments of published papers. Each module is a command."""

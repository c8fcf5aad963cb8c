"""Benchmarks: run `python -m tests.benchmarks`."""

"""Engines: ways to compute the same weighted sums."""

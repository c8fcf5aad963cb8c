"""Statistics built on weighted sums."""

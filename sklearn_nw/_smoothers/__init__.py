"""Estimates from the sums: the mean, local polynomials and their gradient."""

"""Intervals, standard errors and bands, from held-out residuals."""

"""The training rows, which of them leave together, and what a model of them gives."""

"""Choosing widths: the validation set, losses, searches and rules of thumb."""

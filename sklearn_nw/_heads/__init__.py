"""Multi-head attention over the training rows, with learned queries and keys."""

"""The softmax-weighted sum: one contract, in NumPy and compiled."""

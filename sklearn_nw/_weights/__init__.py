"""How much weight a key gets: keys, kernels, windows and exclusion."""

"""Exact attention beside PyTorch's, and the Performer beside exact."""

import numpy as np
import torch

from sklearn_nw.attention import performer_attention, scaled_dot_product_attention

from .measure import header, megabytes, race, race_header, row, seconds


def tokens(*shape):
    return np.random.default_rng(0).normal(size=(3, *shape))


def performer_error(spread, n_features):
    """Return the error's norm over the exact output's, for logits of this spread."""
    q, k, v = tokens(2048, 64)
    exact = scaled_dot_product_attention(q, k, v, scale=spread / 8)
    options = {"scale": spread / 8, "n_features": n_features}
    trials = [
        performer_attention(q, k, v, random_state=seed, **options) for seed in range(5)
    ]
    return np.mean([np.linalg.norm(t - exact) for t in trials]) / np.linalg.norm(exact)


def main():
    arrays, peer = (
        tokens(1, 8, 4096, 64),
        torch.nn.functional.scaled_dot_product_attention,
    )
    tensors, long = torch.from_numpy(arrays), tokens(32_768, 64)
    race_header()
    ours = seconds(scaled_dot_product_attention, *arrays)
    race("Exact, 4,096 tokens, 8 heads of 64", "PyTorch", ours, seconds(peer, *tensors))
    exact = seconds(scaled_dot_product_attention, *long)
    race(
        "Performer, 32,768 tokens", "exact", seconds(performer_attention, *long), exact
    )
    gap = np.abs(scaled_dot_product_attention(*arrays) - peer(*tensors).numpy()).max()
    print(f"\nLargest difference from PyTorch: {gap:.0e}")
    header("Tokens, 8 heads of 64", "Peak (MB)")
    for length in (2048, 4096, 8192):
        row(
            length,
            round(megabytes(scaled_dot_product_attention, *tokens(8, length, 64))),
        )
    counts = [16, 64, 256, 1024, 4096]
    header("Std of the logits", *(f"{count} features" for count in counts))
    for spread in (0.05, 0.1, 0.25, 1.0):
        row(str(spread), *(performer_error(spread, count) for count in counts))

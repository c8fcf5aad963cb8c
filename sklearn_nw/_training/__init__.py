"""The training rows, how they are held out, and the interface of a fitted model."""

"""Frames in and out: columns, the schema that codes them, and targets."""

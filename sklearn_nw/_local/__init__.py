"""The model of one window: choosing its widths, and what it then answers."""

"""The Nadaraya-Watson model: choosing its window, and predicting under it."""

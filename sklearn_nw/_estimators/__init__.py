"""The public estimators, and their pickles."""

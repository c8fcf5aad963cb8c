"""The public estimators, as thin shells, and their pickles."""

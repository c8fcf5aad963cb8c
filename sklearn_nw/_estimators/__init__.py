"""Estimators: thin shells that validate, delegate and document."""

"""Forecasts of time series, each by kernel means of its own past."""

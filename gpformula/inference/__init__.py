"""Fits, tests and predictions, as functions of the records."""

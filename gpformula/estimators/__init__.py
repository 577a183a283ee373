"""Losses, estimators and covariances, on arrays."""

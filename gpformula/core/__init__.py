"""Arrays only: estimators, criteria, the search and their compiled kernels."""

"""The exact search: its tree, bounds and local search."""

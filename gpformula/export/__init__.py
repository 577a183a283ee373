"""Results as R scripts."""

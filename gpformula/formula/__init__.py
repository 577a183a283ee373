"""Formula text to terms, and R's functions."""

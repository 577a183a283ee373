"""G_p and the other criteria."""

"""From a formula and a frame to arrays and a map of terms. The only user of patsy."""

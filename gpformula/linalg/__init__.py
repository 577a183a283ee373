"""The basis, the layout of terms, and compiling."""

"""The entry points, and the objects that users hold."""

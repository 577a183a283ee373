"""Frozen records of what was found, and how they are stored."""

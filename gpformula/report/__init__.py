"""Summaries, tables and plots of finished results."""

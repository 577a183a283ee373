"""What users hold: the selection, its fits, their summaries and plots."""

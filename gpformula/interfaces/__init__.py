"""Other ways in and out: the command line, files, scikit-learn and R."""

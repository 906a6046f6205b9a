"""Rules that do less work on the rows of constant data, and their analyses."""

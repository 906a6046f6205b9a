"""Rules that the shapes and the integer values of a graph decide."""

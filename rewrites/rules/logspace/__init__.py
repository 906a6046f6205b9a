"""Rules on exponentials and logarithms."""

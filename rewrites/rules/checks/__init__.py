"""Rules on tests and checks, which the ranges of real values decide."""

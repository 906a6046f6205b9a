"""Logs of distribution functions, of their complements and of their differences."""

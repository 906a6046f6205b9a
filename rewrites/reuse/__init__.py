"""Compiling a graph once, for all the data that it may hold."""

"""Rules on matrices: their structure, their factorisations and their slopes."""

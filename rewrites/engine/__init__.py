"""How rules are written, selected, ordered and run."""

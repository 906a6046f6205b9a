"""The ops that the rules on matrices bring in. Each is defined by an inner graph."""

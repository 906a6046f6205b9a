"""Our ops under JAX, and the passes that let it trace a graph."""

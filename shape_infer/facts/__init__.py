"""What is known of a graph: shapes, integer values, real ranges and data."""

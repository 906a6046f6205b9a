"""A term that does not depend on a parameter at this point adds 0 to the slope."""

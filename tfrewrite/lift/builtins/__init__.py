"""Python's own functions."""

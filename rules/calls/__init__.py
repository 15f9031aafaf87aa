"""In-graph forms of Python library calls."""

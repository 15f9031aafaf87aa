"""What all kinds of value build on: cells, paths, joins, and the operations that reach each kind."""

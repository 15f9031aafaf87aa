"""Questions about a graph, which change nothing in it."""

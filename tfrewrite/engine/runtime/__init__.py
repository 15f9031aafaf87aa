"""What a rewrite takes from Python when it runs: random keys, and the values that it follows."""

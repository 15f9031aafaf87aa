"""What the translator adds for input pipelines: Sequences, and calls whose results are cached."""

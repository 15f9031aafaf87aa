"""Input pipelines with no Python in them."""

"""The Python state that a callback reads, and the guards on it."""

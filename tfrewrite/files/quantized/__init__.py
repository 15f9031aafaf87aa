"""Quantizes a checked float model, and measures what that has cost."""

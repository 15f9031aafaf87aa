"""Elementwise functions and arithmetic."""

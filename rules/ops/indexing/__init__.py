"""Ops that move or look up values."""

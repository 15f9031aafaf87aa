"""Reductions, scans and counts."""

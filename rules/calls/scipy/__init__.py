"""Translations of SciPy."""

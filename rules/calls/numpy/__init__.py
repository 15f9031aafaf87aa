"""Translations of NumPy."""

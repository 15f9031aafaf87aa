"""Translations of Python's standard library."""

"""Runs a callback's source, statement by statement, on symbolic values."""

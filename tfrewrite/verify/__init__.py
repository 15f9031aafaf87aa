"""Checks that a rewrite, and then the whole result, gives the numbers of the original."""

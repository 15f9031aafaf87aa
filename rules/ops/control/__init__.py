"""Loops, lists, callbacks and ops that only have effects."""

"""Turns the body of a Python callback into TensorFlow ops, by interpreting its source on symbolic values."""

"""Turns the body of a Python callback into TensorFlow ops."""

"""Rules for TensorFlow ops, one family a file."""

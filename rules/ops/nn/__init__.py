"""Convolutions, pooling and normalization."""

"""Datasets, and Python sources of batches."""

"""NumPy's indexing and broadcasting on tensors, also where sizes depend on the data."""

"""XLA, as `jit_compile=True` uses it."""

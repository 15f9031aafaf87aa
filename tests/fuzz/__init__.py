"""A differential fuzzer: generated programs are fixed, run on their target, and compared with the original."""

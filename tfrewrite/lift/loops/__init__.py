"""Loops: unrolled, or as a `tf.while_loop`."""

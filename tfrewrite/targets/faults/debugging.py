"""Checks that a target leaves out without a word. Their rules drop them too, and say so."""

TFLITE = XLA = dict.fromkeys(("Assert", "CheckNumerics"), "checks nothing")

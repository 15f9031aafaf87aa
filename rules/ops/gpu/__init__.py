"""The forms of ops that TFLite's GPU delegates run."""

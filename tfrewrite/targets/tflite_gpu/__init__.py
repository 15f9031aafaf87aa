"""TFLite's GPU delegates."""

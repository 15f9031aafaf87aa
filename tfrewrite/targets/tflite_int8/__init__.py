"""TFLite with no float tensor, for integer-only accelerators."""

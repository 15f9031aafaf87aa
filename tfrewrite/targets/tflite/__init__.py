"""TFLite on a CPU."""

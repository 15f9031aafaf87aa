"""TFLite Micro, for microcontrollers."""

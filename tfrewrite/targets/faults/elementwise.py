"""Elementwise ops that lose part of their range."""

TFLITE = {
    "IsInf": "is false for infinity",
    "Softplus": "overflows above 88",
    "Log1p": "loses values near zero",
    "Expm1": "loses values near zero",
    "TensorScatterUpdate": "gives NaN where it overwrites an infinity",
}

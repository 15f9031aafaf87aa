"""The example that `fix` is given, and the trials: inputs that it never sees.

Floats are multiples of 1/8. Their sums and products are exact, so a tie in the original is a tie on the target.
"""

import zlib

import numpy as np

EXAMPLE_BATCH = 3
# 17 is long enough for a running product to pass 64 bits.
_BATCHES = ((2, 1, 0, 17), (17, 1, 0, 2))
_STYLES = ("mixed", "small", "positive", "negative", "zeros", "ties", "equal", "sparse", "large", "mixed", "small")


def example(program):
    style = ("positive", "mixed")[program.input_seed % 2]
    return tuple(_array(program, p, program.batch or EXAMPLE_BATCH, style, "example") for p in program.parameters)


def trials(program):
    """Many values for each of a few shapes. XLA compiles for each shape, so it gets fewer of those."""
    compiles = program.target != "tflite" and program.kind != "dataset"
    found = []
    for batch in [program.batch] * 3 if program.batch else _BATCHES[program.input_seed // 2 % 2][: 4 - compiles]:
        for style in _STYLES if batch else _STYLES[:1]:
            found.append(tuple(_array(program, p, batch, style, len(found)) for p in program.parameters))
    broadcasting = [p for p in program.parameters if p.broadcasts and not program.batch]
    if len(broadcasting) > 1:
        for single in [broadcasting[program.input_seed % len(broadcasting)]] if compiles else broadcasting:
            for style in _STYLES[:3]:
                batches = [1 if p is single else 2 for p in program.parameters]
                found.append(
                    tuple(_array(program, *each, style, len(found)) for each in zip(program.parameters, batches))
                )
    return found


def _array(program, parameter, batch, style, label):
    # Each array has a stream of its own, so that shrinking a program leaves its other inputs as they were.
    rng = np.random.default_rng(zlib.crc32(f"{program.input_seed} {parameter.name} {label}".encode()))
    shape = [batch if size is None else size for size in parameter.shape]
    dtype = np.dtype(parameter.dtype)
    if style in ("zeros", "equal", "negative") and rng.random() < 0.25:
        style = "mixed"
    if dtype.kind == "f":
        return (_whole_numbers(rng, shape, style, 32, 800) / (2 if style in ("small", "ties") else 8)).astype(dtype)
    limits = np.iinfo(dtype)
    if style == "large":
        edges = [
            limits.max,
            limits.max - 1,
            limits.max // 2 + 1,
            limits.max // 3,
            limits.min + 1,
            2**24 + 1,
            2**53 + 1,
            1,
        ]
        return rng.choice(np.array([edge for edge in edges if edge <= limits.max], dtype), shape)
    values = _whole_numbers(rng, shape, style, min(limits.max, 250), 0)
    return (values if limits.min else np.abs(values)).astype(dtype)


def _whole_numbers(rng, shape, style, usual, large):
    low, high = {
        "small": (-4, 4),
        "positive": (1, usual),
        "negative": (-usual, -1),
        "zeros": (0, 0),
        "ties": (0, 2),
        "large": (-large, large),
    }.get(style, (-usual, usual))
    values = rng.integers(low, high, () if style == "equal" else shape, endpoint=True)
    return np.broadcast_to(values, shape) * (rng.random(shape) < 0.4 if style == "sparse" else 1)

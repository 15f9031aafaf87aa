"""The converter's calibration and quantizer, for a second process: on a loop, they can end the one that they are in.

It is run as a script there.
"""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.lite.python import convert, lite


def replaced_by(quantize: Callable[[bytes, tuple[Any, ...]], bytes]) -> dict[str, Any]:
    """Converter options with which `quantize` gets the float model, and the arguments for `answer`."""
    return {"_quantize": lambda content, *arguments: quantize(bytes(content), arguments)}


def answer(
    content: bytes, arguments: Sequence[Any], samples: str, by_name: bool, kept_in_float: list[str]
) -> bytes | str:
    """`samples` is a file of pickled pairs of a signature's key and its named inputs."""
    converter = lite.TFLiteConverterBase()
    converter.representative_dataset = lambda: _read(samples, by_name)
    input_type, output_type, activations, _, _, variables, *_ = arguments
    converter._experimental_calibrate_only = selective = bool(kept_in_float) and activations == tf.int8
    try:
        result = converter._quantize(content, *arguments)
        if selective:
            result = convert.mlir_quantize(
                result,
                input_data_type=input_type,
                output_data_type=output_type,
                denylisted_nodes=kept_in_float,
                enable_variable_quantization=variables,
            )
    except Exception as error:  # Each of its layers has kinds of its own.
        return str(error) or type(error).__name__
    return bytes(result)


def _read(path: str, by_name: bool) -> Iterator[Any]:
    with open(path, "rb") as file:
        while file.peek(1):
            key, inputs = pickle.load(file)
            yield (key, inputs) if by_name else list(inputs.values())

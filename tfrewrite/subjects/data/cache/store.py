"""The files of one cached call, format 1.

`FOLDER/tfrewrite-cache-1/DIGEST/KEY` holds the result for one set of arguments. It starts with ten digits, the length
of the JSON that follows: the files that the call read, and the shapes of its outputs. Then comes a serialized vector
of strings, each a serialized output. An entry is renamed into place, so it is whole or absent.
"""

from __future__ import annotations

import json
import os
import uuid
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

FORMAT_VERSION = 1
_DIGITS = 10
_HASH_KEYS = ([1, 2], [3, 4])


def key_of(arguments: Sequence[tf.Tensor]) -> tf.Tensor:
    """124 bits, as text."""
    text = tf.strings.join(["", *map(tf.io.serialize_tensor, arguments)])
    halves = [tf.strings.to_hash_bucket_strong(text, 2**62, key) for key in _HASH_KEYS]
    return tf.strings.join(list(map(tf.strings.as_string, halves)), "-")


def packed(outputs: Sequence[tf.Tensor]) -> tf.Tensor:
    return tf.io.serialize_tensor(tf.stack(list(map(tf.io.serialize_tensor, outputs))))


class Store:
    def __init__(self, folder: str, digest: str) -> None:
        self.path = os.path.join(folder, f"tfrewrite-cache-{FORMAT_VERSION}", digest)

    def read(self, key: tf.Tensor, dtypes: Sequence[tf.DType]) -> list[tf.Tensor]:
        """With TensorFlow's ops alone."""
        content = tf.io.read_file(tf.strings.join([self.path, key], "/"))
        start = _DIGITS + tf.strings.to_number(tf.strings.substr(content, 0, _DIGITS), tf.int32)
        parts = tf.unstack(tf.io.parse_tensor(tf.strings.substr(content, start, -1), tf.string), len(dtypes))
        return [tf.io.parse_tensor(part, dtype) for part, dtype in zip(parts, dtypes)]

    def write(self, key: str, header: dict[str, Any], payload: bytes) -> None:
        text = json.dumps({**header, "bytes": len(payload)}).encode()
        draft = os.path.join(self.path, f"draft-{uuid.uuid4().hex}")
        tf.io.gfile.makedirs(self.path)
        try:
            with tf.io.gfile.GFile(draft, "wb") as file:
                file.write(b"%0*d%s%s" % (_DIGITS, len(text), text, payload))
            tf.io.gfile.rename(draft, os.path.join(self.path, key), overwrite=True)
        finally:
            if tf.io.gfile.exists(draft):
                tf.io.gfile.remove(draft)

    def header(self, key: str) -> dict[str, Any] | None:
        """None for an entry that is absent or damaged."""
        try:
            with tf.io.gfile.GFile(os.path.join(self.path, key), "rb") as file:
                length = int(file.read(_DIGITS))
                header: dict[str, Any] = json.loads(file.read(length))
                return header if file.size() == _DIGITS + length + header["bytes"] else None
        except (tf.errors.OpError, ValueError, KeyError, TypeError):
            return None

    def clear(self) -> None:
        if tf.io.gfile.exists(self.path):
            tf.io.gfile.rmtree(self.path)

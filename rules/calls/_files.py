"""Paths and the contents of files, for the translations that run in an input pipeline."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend.arrays import asarray, is_certain, on_host, raises_on_host

_as_written = tf.autograph.experimental.do_not_convert


def require_host() -> None:
    if not on_host():
        raise Decline(
            "it reads or writes files, which a graph on this target can't do; move that out of the callback, into a "
            "`map` of the input pipeline"
        )


def text(value: Any) -> tf.Tensor:
    """A string or a path, as a scalar."""
    require_host()
    found = asarray(os.fsencode(value) if isinstance(value, str | os.PathLike) else value)
    if not isinstance(found, tf.Tensor) or found.dtype != tf.string:
        raise Decline("its argument is not a string or a path")
    return tf.ensure_shape(found, [])


@dataclass(frozen=True)
class File:
    """A file that is open for reading, or bytes in memory."""

    contents: tf.Tensor
    name: tf.Tensor
    #: False where opening it has raised, so that nothing more is to be said of it.
    found: Any = True
    binary: bool = True

    def __enter__(self) -> File:
        return self

    def close(self) -> None:
        """It was read whole."""

    def read(self) -> tf.Tensor:
        return self.contents if self.binary else tf.strings.regex_replace(self.contents, "\r\n?", "\n")

    def readlines(self) -> tf.Tensor:
        return lines(self.read(), keep_ends=True)


def lines(contents: tf.Tensor, *, keep_ends: bool) -> tf.Tensor:
    parts = tf.strings.split(contents, "\n")
    return tf.concat([parts[:-1] + "\n" * keep_ends, tf.boolean_mask(parts[-1:], parts[-1:] != "")], 0)


def opened(source: Any, binary: bool = True) -> File:
    """`source` is a path or a `File`."""
    if isinstance(source, File):
        return source
    path = text(source)
    if is_certain():
        return File(tf.io.read_file(path), path, binary=binary)
    contents, found = read_if_there(path)
    return File(raises_on_host(~found, FileNotFoundError, contents, path + " can't be read"), path, found, binary)


def read_if_there(path: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The contents, and whether there were any. In a graph, only a dataset can catch an error."""
    read = tf.data.Dataset.from_tensors(path).map(_as_written(lambda name: (tf.io.read_file(name), True)))
    return read.ignore_errors().concatenate(tf.data.Dataset.from_tensors(("", False))).take(1).get_single_element()


def part(contents: tf.Tensor, start: Any, length: Any = -1) -> tf.Tensor:
    """Like a slice, it is short or empty beyond the end."""
    return tf.strings.substr(contents, tf.clip_by_value(start, 0, tf.strings.length(contents)), length)


def integer(contents: tf.Tensor, start: Any, size: int, little: Any = True) -> tf.Tensor:
    """The unsigned number stored at a position, as int32. Beyond the end there are zeros."""
    padded = tf.strings.substr(part(contents, start, size) + bytes(size), 0, size)
    places = [256**i for i in range(size)]
    return tf.reduce_sum(tf.cast(tf.io.decode_raw(padded, tf.uint8), tf.int32) * tf.where(little, places, places[::-1]))


def holds(contents: tf.Tensor, wanted: bytes) -> tf.Tensor:
    return tf.size(tf.strings.split(contents, wanted, 1)) > 1

"""`np.load` of .npy and .npz files, and arrays from raw bytes."""

from __future__ import annotations

import io
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend import note
from tfrewrite.extend.arrays import assert_on_host, example_values
from tfrewrite_rules.calls._files import File, integer, opened, part, text
from tfrewrite_rules.calls.numpy._common import known, numpy, only

_NPY, _ZIP = b"\x93NUMPY", b"PK\x03\x04"
_GZIP_HEADER = b"\x1f\x8b\x08" + bytes(7)
_NO_EXAMPLE = (
    "the dtype and rank of what it loads are taken from the files of the dataset's first elements, and none could be "
    "read; give the callback a path that no other callback in the same step has made"
)


@numpy("load")
def numpy_load(file: Any, mmap_mode: Any = None, allow_pickle: bool = False) -> Any:
    """An .npy or .npz file, in an input pipeline. The dtype and rank are those of the first files."""
    only(mmap_mode, "mmap_mode", None, "r", "c")
    source = opened(file)
    kinds = {start for start in example_values(part(source.contents, 0, len(_ZIP))) if start}
    return Archive(source) if kinds == {_ZIP} else _array(source)


@numpy("frombuffer")
def numpy_frombuffer(buffer: Any, dtype: Any = float) -> tf.Tensor:
    return _values(text(buffer), np.dtype(dtype))


@numpy("fromfile")
def numpy_fromfile(file: Any, dtype: Any = float) -> tf.Tensor:
    contents, dtype = opened(file).contents, np.dtype(dtype)
    return _values(part(contents, 0, tf.strings.length(contents) // dtype.itemsize * dtype.itemsize), dtype)


@dataclass(frozen=True)
class Archive:
    """Stands for an open .npz file, which is a ZIP file of .npy files."""

    _file: File

    def __enter__(self) -> Archive:
        return self

    def close(self) -> None:
        """It was read whole."""

    def __getitem__(self, key: Any) -> tf.Tensor:
        contents, name = self._file.contents, known(key, "key").removesuffix(".npy").encode() + b".npy"
        directory = part(contents, integer(contents, tf.strings.length(contents) - 6, 4))
        entries = tf.strings.split(directory, b"PK\x01\x02") + bytes(42)
        lengths, names = tf.strings.substr(entries, 24, 2), tf.strings.substr(entries, 42, len(name))
        matches = (lengths == len(name).to_bytes(2, "little")) & (names == name)
        entry = entries[tf.argmax(tf.cast(matches, tf.int32))]
        start, found = integer(entry, 38, 4), tf.reduce_any(matches)
        start += 30 + integer(contents, start + 26, 2) + integer(contents, start + 28, 2)
        stored = part(contents, start, integer(entry, 16, 4))
        # With the checksum and size after it, a deflated member is a GZIP file.
        inflated = lambda: tf.io.decode_compressed(
            _GZIP_HEADER + stored + part(entry, 12, 4) + part(entry, 20, 4), "GZIP"
        )
        member = tf.cond(found & (integer(entry, 6, 2) == 8), inflated, lambda: tf.where(found, stored, ""))
        return _array(replace(self._file, contents=member, name=f"{name.decode()} in " + self._file.name))


def _array(file: File) -> tf.Tensor:
    contents = file.contents
    first = tf.where(integer(contents, 6, 1) == 1, 10, 12)
    end = first + tf.where(first == 10, integer(contents, 8, 2), integer(contents, 8, 4))
    dtype, shapes = _examples(part(contents, 0, end))
    ranks = {len(shape) for shape in shapes}
    rank = len(shapes[0]) if len(ranks) == 1 else None
    form = f"{dtype.name} array" + ("" if rank is None else f" of rank {rank}")
    note(f"np.load takes each file to hold a {form}, as the first do; any other stops the pipeline with its name")

    header = part(contents, first, end - first)
    sizes = r"[\d, ]*" if rank is None else r"(\d+,? ?)" * rank
    pattern = rf"(?s)\{{'descr': '\{dtype.str}', 'fortran_order': \w+, 'shape': \({sizes}\).*"
    fits = (part(contents, 0, len(_NPY)) == _NPY) & tf.strings.regex_full_match(header, pattern)
    listed = tf.strings.regex_replace(tf.where(fits, header, ""), r"(?s).*\(|\).*|,", "")
    shape = tf.strings.to_number(tf.strings.split(listed), tf.int32)
    data = part(contents, end, tf.reduce_prod(shape) * dtype.itemsize)
    fits &= tf.strings.length(data) == tf.reduce_prod(shape) * dtype.itemsize
    fits &= rank is None or tf.size(shape) == rank
    message = file.name + f" is missing, damaged, or not a {form} like the first files; save them all alike"
    fits = assert_on_host(fits | tf.logical_not(file.found), fits, message)

    def loaded() -> tf.Tensor:
        values, by_columns = _values(data, dtype), tf.strings.regex_full_match(header, "(?s).*True.*")
        return tf.cond(
            by_columns, lambda: tf.transpose(tf.reshape(values, shape[::-1])), lambda: tf.reshape(values, shape)
        )

    # On a path that is not taken, the code that follows still runs, and may need the usual shape.
    array = tf.cond(fits, loaded, lambda: tf.zeros(shapes[0], dtype.newbyteorder("=")))
    return array if rank is None else tf.ensure_shape(array, [None] * rank)


def _examples(start: tf.Tensor) -> tuple[np.dtype, list[tuple[int, ...]]]:
    """The dtype and the shapes in the example files, given their bytes up to the data."""
    headers = []
    for stream in (io.BytesIO(example) for example in example_values(start) if example.startswith(_NPY)):
        old = np.lib.format.read_magic(stream) == (1, 0)
        headers.append((np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0)(stream))
    if not headers:
        raise Decline(_NO_EXAMPLE)
    dtypes = {dtype for _, _, dtype in headers}
    if len(dtypes) > 1:
        raise Decline(f"the files hold {' and '.join(sorted(map(str, dtypes)))}; save them all with one dtype")
    return _numeric(dtypes.pop()), [shape for shape, _, _ in headers]


def _numeric(dtype: np.dtype) -> np.dtype:
    if dtype.kind not in "biufc":
        raise Decline(f"only numbers can be read, not values of the dtype {dtype}")
    return dtype


def _values(data: tf.Tensor, dtype: np.dtype) -> tf.Tensor:
    native = _numeric(dtype).newbyteorder("=")
    signed = np.dtype(f"i{dtype.itemsize}") if dtype.kind == "u" and dtype.itemsize > 2 else native
    values = tf.io.decode_raw(data, signed, little_endian=dtype.str[0] != ">")
    return values if signed == native else tf.bitcast(values, native)

"""`os.path`, `pathlib` and `open`, for the labels and files that an input pipeline finds from a path."""

from __future__ import annotations

import functools
import os
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

import tfrewrite
from tfrewrite import Decline
from tfrewrite_rules.calls._files import File, opened, read_if_there, text
from tfrewrite_rules.calls.numpy._common import only


def _path(value: Any) -> tf.Tensor:
    if os.sep != "/":
        raise Decline("only POSIX paths are translated")
    return text(value)


def _replaced(path: tf.Tensor, pattern: str, replacement: str = "") -> tf.Tensor:
    return tf.strings.regex_replace(path, f"(?s){pattern}", replacement)


@tfrewrite.translates("os.path.basename")
def os_path_basename(p: Any) -> tf.Tensor:
    return tf.strings.split(_path(p), "/")[-1]


@tfrewrite.translates("os.path.dirname")
def os_path_dirname(p: Any) -> tf.Tensor:
    return _replaced(_replaced(_path(p), "[^/]+$"), "([^/])/+$", r"\1")


@tfrewrite.translates("os.path.split")
def os_path_split(p: Any) -> tuple[tf.Tensor, tf.Tensor]:
    return os_path_dirname(p), os_path_basename(p)


@tfrewrite.translates("os.path.splitext")
def os_path_splitext(p: Any) -> tuple[tf.Tensor, tf.Tensor]:
    path = _path(p)
    root = _replaced(path, r"([^/.][^/]*)\.[^/.]*$", r"\1")
    return root, tf.strings.substr(path, tf.strings.length(root), -1)


@tfrewrite.translates("os.path.join")
def os_path_join(a: Any, *p: Any) -> tf.Tensor:
    def joined(left: tf.Tensor, right: tf.Tensor) -> tf.Tensor:
        return tf.where(tf.strings.substr(right, 0, 1) == "/", right, _replaced(left, "([^/])$", r"\1/") + right)

    return functools.reduce(joined, map(_path, (a, *p)))


@tfrewrite.translates("os.fspath", "os.fsdecode", "os.fsencode")
def os_fspath(path: Any) -> tf.Tensor:
    return text(path)


@tfrewrite.translates("os.path.exists")
def os_path_exists(path: Any) -> tf.Tensor:
    pattern = _replaced(_path(path), r"([*?[\\])", r"\\\1")
    return (tf.size(tf.io.matching_files(pattern)) > 0) & (pattern != "")


@tfrewrite.translates("os.path.isfile")
def os_path_isfile(path: Any) -> tf.Tensor:
    return read_if_there(text(path))[1]


@tfrewrite.translates("builtins.open")
def builtins_open(file: Any, mode: str = "r", *, encoding: str | None = None) -> File:
    """For reading a whole file, or for handing it to Pillow or `np.load`."""
    text(file)
    if mode not in ("r", "rt", "rb"):
        raise Decline("it reads or writes files, and a graph may only read them; move that out of the callback")
    only(encoding and encoding.lower().replace("-", ""), "encoding", None, "utf8", "ascii")
    return opened(file, binary=mode == "rb")


@tfrewrite.translates("io.BytesIO")
def io_bytes_io(initial_bytes: Any) -> File:
    return File(text(initial_bytes), tf.constant("An element"))


@dataclass(frozen=True)
class Path:
    """Stands for a `pathlib.Path`. Its text has no empty or "." parts, and is itself empty for "."."""

    _text: tf.Tensor

    def __tf_tensor__(self, dtype: Any = None, name: Any = None) -> tf.Tensor:
        return self.as_posix()

    def __truediv__(self, other: Any) -> Path:
        return pathlib_path(self, other)

    def __rtruediv__(self, other: Any) -> Path:
        return pathlib_path(other, self)

    def as_posix(self) -> tf.Tensor:
        return tf.where(self._text == "", ".", self._text)

    @property
    def name(self) -> tf.Tensor:
        return os_path_basename(self._text)

    @property
    def stem(self) -> tf.Tensor:
        return _replaced(self.name, r"^(.+)\.[^.]+$", r"\1")

    @property
    def suffix(self) -> tf.Tensor:
        return tf.strings.substr(self.name, tf.strings.length(self.stem), -1)

    @property
    def parent(self) -> Path:
        return Path(os_path_dirname(self._text))

    @property
    def parts(self) -> tf.Tensor:
        parts = tf.strings.split(self._text, "/")
        root = tf.constant(["/"])[: tf.cast(tf.strings.substr(self._text, 0, 1) == "/", tf.int32)]
        return tf.concat([root, tf.boolean_mask(parts, parts != "")], 0)

    def joinpath(self, *others: Any) -> Path:
        return pathlib_path(self, *others)

    def with_name(self, name: Any) -> Path:
        return self.parent / name

    def with_suffix(self, suffix: Any) -> Path:
        return self.with_name(self.stem + text(suffix))

    def exists(self) -> tf.Tensor:
        return os_path_exists(self)

    def is_file(self) -> tf.Tensor:
        return os_path_isfile(self)

    def read_bytes(self) -> tf.Tensor:
        return opened(self).read()

    def read_text(self, encoding: str | None = None) -> tf.Tensor:
        return builtins_open(self, encoding=encoding).read()


@tfrewrite.translates("pathlib.Path", "pathlib.PurePath", "pathlib.PurePosixPath")
def pathlib_path(first: Any, *others: Any) -> Path:
    path = _replaced(os_path_join(first, *others) + "/", r"/(\.?/)+", "/")
    return Path(_replaced(_replaced(path, r"^\./"), "(.)/$", r"\1"))

"""The methods of `str` and `bytes`, for the paths and labels that an input pipeline reads."""

from __future__ import annotations

import re
from typing import Any

import tensorflow as tf

from tfrewrite import Decline
from tfrewrite.extend.arrays import asarray, on_host, raises
from tfrewrite_rules.calls._files import lines
from tfrewrite_rules.calls.numpy._common import Function, define, known, only, size


def _pattern(text: Any) -> str:
    """A regular expression for a constant string, or for any of a tuple of them."""
    text = known(text, "argument")
    if isinstance(text, list):
        return f"(?:{'|'.join(map(_pattern, text))})"
    return re.escape(text.decode() if isinstance(text, bytes) else text)


def _matches(text: tf.Tensor, pattern: str) -> tf.Tensor:
    return tf.strings.regex_full_match(text, f"(?s){pattern}")


def _recoded(text: tf.Tensor, encoding: str = "utf-8", errors: str = "strict") -> tf.Tensor:
    only(errors, "errors", "strict", "replace", "ignore")
    only(encoding.lower().replace("-", "").replace("_", ""), "encoding", "utf8", *["ascii"] * (errors == "strict"))
    return text if errors == "strict" else tf.strings.unicode_transcode(text, "UTF-8", "UTF-8", errors)


def _split(text: tf.Tensor, sep: Any = None, maxsplit: int = -1) -> tf.Tensor:
    return tf.strings.split(text, sep, maxsplit)


def _rsplit(text: tf.Tensor, sep: Any, maxsplit: int = -1) -> tf.Tensor:
    parts = _split(text, sep)
    if maxsplit < 0:
        return parts
    cut = tf.maximum(tf.size(parts) - maxsplit, 1)
    return tf.concat([[tf.strings.reduce_join(parts[:cut], separator=sep)], parts[cut:]], 0)


def _stripper(template: str) -> Function:
    def strip(text: tf.Tensor, chars: Any = None) -> tf.Tensor:
        return tf.strings.regex_replace(
            text, template.format(r"[\s\v]" if chars is None else f"[{_pattern(chars)}]"), ""
        )

    return strip


def _replace(text: tf.Tensor, old: Any, new: Any) -> tf.Tensor:
    return tf.strings.reduce_join(_split(text, old), separator=known(new, "new"))


def _contains(text: tf.Tensor, part: Any) -> tf.Tensor:
    return tf.size(tf.strings.split(text, part)) > 1


def _characters(text: tf.Tensor, key: Any) -> tf.Tensor:
    characters = tf.strings.unicode_split(text, "UTF-8")
    if not isinstance(key, slice):
        return characters[size(key)]
    ends = (None if part is None else size(part) for part in (key.start, key.stop, key.step))
    return tf.strings.reduce_join(characters[slice(*ends)])


def _filling(text: tf.Tensor, width: Any, fill: Any) -> tf.Tensor:
    missing = tf.maximum(tf.cast(width, tf.int32) - tf.strings.length(text, "UTF8_CHAR"), 0)
    return tf.strings.reduce_join(tf.fill([missing], fill))


def _zfill(text: tf.Tensor, width: Any) -> tf.Tensor:
    digits = tf.strings.regex_replace(text, "^[+-]", "", False)
    sign = tf.strings.substr(text, 0, tf.strings.length(text) - tf.strings.length(digits))
    return sign + _filling(text, width, "0") + digits


def _find(text: tf.Tensor, part: Any) -> tf.Tensor:
    parts = tf.strings.split(text, part, 1)
    found = tf.where(tf.size(parts) > 1, tf.strings.length(parts[0], "UTF8_CHAR"), -1)
    return tf.cast(tf.where(tf.equal(tf.strings.length(part), 0), 0, found), tf.int64)


def _index(text: tf.Tensor, part: Any) -> tf.Tensor:
    found = _find(text, part)
    raises(found < 0, ValueError, "substring not found")
    return found


def _splitlines(text: tf.Tensor) -> tf.Tensor:
    return lines(tf.strings.regex_replace(text, r"\r\n|[\r\v\f\x1c-\x1e\x85\x{2028}\x{2029}]", "\n"), keep_ends=False)


def _on_host(function: Function) -> Function:
    def method(text: Any, *args: Any, **kwargs: Any) -> Any:
        if not on_host():
            raise Decline("strings that depend on the data exist only on the host, in a tf.data pipeline")
        return function(text if function is _join else asarray(text), *args, **kwargs)

    return method


def _join(separator: Any, parts: Any) -> tf.Tensor:
    return tf.strings.reduce_join(asarray(parts), separator=known(separator, "separator"))


_METHODS: dict[str, Function] = {
    "split": _split,
    "rsplit": _rsplit,
    "join": _join,
    "replace": _replace,
    "lower": lambda text: tf.strings.lower(text, "utf-8"),
    "upper": lambda text: tf.strings.upper(text, "utf-8"),
    "strip": _stripper("^{0}+|{0}+$"),
    "lstrip": _stripper("^{0}+"),
    "rstrip": _stripper("{0}+$"),
    "startswith": lambda text, prefix: _matches(text, _pattern(prefix) + ".*"),
    "endswith": lambda text, suffix: _matches(text, ".*" + _pattern(suffix)),
    "removeprefix": lambda text, prefix: tf.strings.regex_replace(text, "^" + _pattern(prefix), "", False),
    "removesuffix": lambda text, suffix: tf.strings.regex_replace(text, _pattern(suffix) + "$", "", False),
    "ljust": lambda text, width, fill=" ": text + _filling(text, width, fill),
    "rjust": lambda text, width, fill=" ": _filling(text, width, fill) + text,
    "zfill": _zfill,
    "isdigit": lambda text: _matches(text, "[0-9]+"),
    "count": lambda text, part: tf.size(tf.strings.split(text, part), tf.int64) - 1,
    "__contains__": _contains,
}
for _name, _function in _METHODS.items():
    define(globals(), [f"builtins.str.{_name}", f"builtins.bytes.{_name}"], _on_host(_function))
_OF_STR: dict[str, Function] = {"find": _find, "index": _index, "splitlines": _splitlines}
for _name, _function in _OF_STR.items():
    define(globals(), f"builtins.str.{_name}", _on_host(_function))
define(globals(), "builtins.str.__getitem__", _on_host(_characters))
define(globals(), "builtins.str.encode", _on_host(_recoded))
define(globals(), "builtins.bytes.decode", _on_host(_recoded))

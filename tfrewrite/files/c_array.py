"""Writes a model as C++ source for TFLite Micro: the array, and a header with its op resolver."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from tfrewrite._tf import tflite_model
from tfrewrite.files import atomic, paths
from tfrewrite.report.errors import Error

SUFFIXES = (".cc", ".cpp")
_MARK = "// Written by tfrewrite."
_BYTES_PER_LINE = 16
# The resolver's methods are the ops' names in camel case, but for these words.
_SPELLINGS = {"2D": "2D", "CUMSUM": "CumSum", "LSTM": "LSTM", "MATMUL": "MatMul", "PADV2": "PadV2"}


def check_header(path: Path, others: Sequence[Path]) -> None:
    """The user has named only `path`, so the header beside it replaces nothing but an earlier one of ours."""
    if re.search(r'["\\\x00-\x1f]|\?\?', path.name):
        raise Error(f"{path}: an #include can't name a file with a quote, a backslash, ?? or a control character.")
    beside = path.with_suffix(".h")
    paths.check_output(beside, others, folder=False)
    if beside.is_file() and not beside.read_bytes().startswith(_MARK.encode()):
        raise Error(f"{beside}: the header would replace this file, which tfrewrite didn't write.")


def write(content: bytes, path: Path, arena_bytes: int | None) -> None:
    with atomic.written_whole(path) as array, atomic.written_whole(path.with_suffix(".h")) as declarations:
        array.write_text(_source(content, path), "utf-8", "surrogateescape")
        declarations.write_text(_header(content, path, arena_bytes), "utf-8")


def _source(content: bytes, path: Path) -> str:
    name = _identifier(path)
    rows = (content[start : start + _BYTES_PER_LINE] for start in range(0, len(content), _BYTES_PER_LINE))
    return "\n".join(
        [
            _MARK,
            f'#include "{path.stem}.h"',
            "",
            f"alignas(16) const unsigned char {name}_data[] = {{",
            *(f"    {' '.join(f'0x{byte:02x},' for byte in row)}" for row in rows),
            "};",
            "",
        ]
    )


def _header(content: bytes, path: Path, arena_bytes: int | None) -> str:
    name, ops = _identifier(path), sorted(set(tflite_model.op_names(content)))
    arena = [
        "// Measured on a 64-bit computer, with the reference kernels. Optimized ones can need more.",
        f"constexpr unsigned int {name}_arena_size = {arena_bytes};",
    ]
    return "\n".join(
        [
            _MARK,
            "#pragma once",
            "",
            f"extern const unsigned char {name}_data[];",
            f"constexpr unsigned int {name}_data_size = {len(content)};",
            *([] if arena_bytes is None else arena),
            "",
            f"// For a tflite::MicroMutableOpResolver<{name}_op_count>. Returns whether each op could be added.",
            f"constexpr unsigned int {name}_op_count = {len(ops)};",
            "template <typename Resolver>",
            f"bool {name}_add_ops(Resolver& resolver) {{",
            "  int failed = 0;  // kTfLiteOk",
            *(f"  failed |= resolver.{method_of(op)}();" for op in ops),
            "  return !failed;",
            "}",
            "",
        ]
    )


def method_of(op: str) -> str:
    return "Add" + "".join(_SPELLINGS.get(word, word.title()) for word in op.split("_"))


def _identifier(path: Path) -> str:
    """Each name gets a suffix, so none is a keyword."""
    name = "_".join(re.findall("[A-Za-z0-9]+", path.stem))
    return name if name[:1].isalpha() else f"model_{name}".rstrip("_")

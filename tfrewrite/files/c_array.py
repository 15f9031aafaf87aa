"""Writes a model as C++ source for TFLite Micro: the array, and a header with its op resolver."""

from __future__ import annotations

import re
from pathlib import Path

from tfrewrite._tf import tflite_model
from tfrewrite.report.errors import Error

SUFFIXES = (".cc", ".cpp")
_BYTES_PER_LINE = 16
# The resolver's methods are the ops' names in camel case, but for these words.
_SPELLINGS = {"2D": "2D", "CUMSUM": "CumSum", "LSTM": "LSTM", "MATMUL": "MatMul", "PADV2": "PadV2"}


def header_of(path: Path) -> Path:
    if re.search(r'["\\\x00-\x1f]|\?\?', path.name):
        raise Error(f"{path}: an #include can't name a file with a quote, a backslash, ?? or a control character.")
    return path.with_suffix(".h")


def source(content: bytes, path: Path) -> str:
    name = _identifier(path)
    rows = (content[start : start + _BYTES_PER_LINE] for start in range(0, len(content), _BYTES_PER_LINE))
    return "\n".join(
        [
            "// Written by tfrewrite.",
            f'#include "{header_of(path).name}"',
            "",
            f"alignas(16) const unsigned char {name}_data[] = {{",
            *(f"    {' '.join(f'0x{byte:02x},' for byte in row)}" for row in rows),
            "};",
            "",
        ]
    )


def header(content: bytes, path: Path, arena_bytes: int | None) -> str:
    name, ops = _identifier(path), sorted(set(tflite_model.op_names(content)))
    arena = [
        "// As TFLite Micro measured it on a 64-bit computer, with its reference kernels. Optimized ones can need more.",
        f"constexpr unsigned int {name}_arena_size = {arena_bytes};",
    ]
    return "\n".join(
        [
            "// Written by tfrewrite.",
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

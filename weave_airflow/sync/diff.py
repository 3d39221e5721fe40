"""A patch as a unified diff."""

from __future__ import annotations

import difflib
import io
import tokenize


def unified_diff(name: str, before: bytes, after: bytes) -> str:
    lines = difflib.unified_diff(_lines(before), _lines(after), name, name)
    return "".join(line if line.endswith(("\n", "\r")) else f"{line}\n\\ No newline at end of file\n" for line in lines)


def _lines(source: bytes) -> list[str]:
    encoding, _ = tokenize.detect_encoding(io.BytesIO(source).readline)
    return [line.decode(encoding) for line in source.splitlines(keepends=True)]

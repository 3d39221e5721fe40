"""A patch as a unified diff."""

from __future__ import annotations

import difflib
import io
import os
import tokenize


def unified_diff(name: str, before: bytes, after: bytes) -> str:
    encoding, _ = tokenize.detect_encoding(io.BytesIO(before).readline)
    return _header(name) + _hunks(before, after).decode(encoding)


def patch_file(name: str, before: bytes, after: bytes) -> bytes:
    """Keeps the file's own encoding, since `patch` and `git apply` compare bytes."""
    return os.fsencode(_header(name)) + _hunks(before, after)


def _header(name: str) -> str:
    # Without the tab, `patch` ends the name at its first space.
    end = "\t\n" if " " in name else "\n"
    return f"--- {name}{end}+++ {name}{end}"


def _hunks(before: bytes, after: bytes) -> bytes:
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    lines = list(difflib.diff_bytes(difflib.unified_diff, old, new))[2:]
    return b"".join(
        line if line.endswith((b"\n", b"\r")) else line + b"\n\\ No newline at end of file\n" for line in lines
    )

"""Quotes SQL in findings without its strings and comments, where passwords and keys get written."""

from __future__ import annotations

import re

_PRIVATE = re.compile(
    r"--[^\n]*|/\*.*?(?:\*/|\Z)|(?P<string>'(?:[^'\\]|\\.|'')*(?:'|\\?\Z)|\$(\w*)\$.*?(?:\$\2\$|\Z))", re.DOTALL
)
_DOUBLE_QUOTED = re.compile(r'"(?:[^"\\]|\\.)*(?:"|\Z)')
_CLAUSE = re.compile(
    r"\b(SELECT|FROM|JOIN|ON|WHERE|GROUP\s+BY|HAVING|ORDER\s+BY|LIMIT|SET|VALUES|INTO|RETURNING|USING)\b", re.IGNORECASE
)
_EXCERPT = 70


def without_strings(sql: str) -> str:
    return _PRIVATE.sub(lambda found: "'…'" if found["string"] else " ", sql)


def excerpt(sql: str, dialect: str) -> str:
    text = without_strings(sql)
    if dialect == "mysql":
        text = _DOUBLE_QUOTED.sub('"…"', text)
    text = " ".join(text.split())
    return text if len(text) <= _EXCERPT else text[:_EXCERPT].rstrip() + "…"


def scrubbed(message: str, sql: str) -> str:
    """A database's message, less any of the statement's strings that it quotes."""
    strings = {found["string"].strip("'$") for found in _PRIVATE.finditer(sql) if found["string"]}
    code = without_strings(sql).lower()
    for string in sorted(strings, key=len, reverse=True):
        if len(string) > 3 and string.lower() not in code:
            message = message.replace(string, "…")
    return " ".join(message.split())[:300]


def clause_at(sql: str, position: int) -> str | None:
    """The clause that a position is in, passing over brackets that closed before it."""
    before, shorter = None, without_strings(sql[:position])
    while shorter != before:
        before, shorter = shorter, re.sub(r"\([^()]*\)", " ", shorter)
    clauses = _CLAUSE.findall(shorter)
    return " ".join(clauses[-1].upper().split()) if clauses else None

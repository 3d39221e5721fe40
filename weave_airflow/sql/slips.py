"""Errors in SQL that take no database to find."""

from __future__ import annotations

import re
from collections.abc import Iterator
from difflib import get_close_matches

from weave_airflow.sql.dialect import Dialect
from weave_airflow.sql.redacting import without_strings

MARK = "\ufeff"
# What any engine takes for a comment, a string or a quoted name.
_QUOTED = re.compile(r"""--[^\n]*|/\*.*?\*/|('[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|\$(\w*)\$.*?\$\2\$)""", re.DOTALL)
# Engines disagree on where a string with one of these ends.
_DISPUTED = re.compile(r"""\\|'{3}|"{3}|\b[qQ]'""")
_VERBS = ("SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "TRUNCATE")


def refused_mark(text: str, dialect: Dialect) -> Iterator[str]:
    if dialect.refuses_byte_order_mark and MARK in text and MARK in without_strings(text, dialect):
        yield (
            "Its SQL holds a byte-order mark, which Airflow sends on and its database refuses. Save the file, and any "
            "that it includes, as UTF-8 without one."
        )


def refused_anywhere(text: str) -> Iterator[str]:
    """Slips that no engine takes, for when none can be asked. A parser's own refusal would prove nothing."""
    bare = _QUOTED.sub(lambda found: " x " if found[1] else " ", text)
    if _DISPUTED.search(text) or re.search(r"""#|//|\*/|['"`{]""", bare):
        return
    for statement in bare.split(";"):
        first = found[1].upper() if (found := re.match(r"\s*([A-Za-z]+)\s+[\w*]", statement)) else ""
        meant = get_close_matches(first, _VERBS, 1, 0.82) if first not in _VERBS and len(first) < 10 else []
        if meant:
            yield f'Its SQL starts a statement with "{first}", which no database takes. {meant[0]} may be meant.'
        elif first in (*_VERBS, "WITH", "MERGE") and re.search(r",\s*,", statement):
            yield "Its SQL has two commas in a row, which no database takes."
    if bare.count("(") != bare.count(")") and bare.lstrip()[:8].upper().startswith((*_VERBS, "WITH", "MERGE")):
        yield "Its SQL has a bracket without its partner, which no database takes."

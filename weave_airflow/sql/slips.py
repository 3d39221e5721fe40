"""Faults that preparing each statement does not show: they lie in how the text is sent, or need no database."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

from weave_airflow.model.definition import Sending
from weave_airflow.sql.redacting import without_comments, without_strings
from weave_airflow.sql.statement import Statement

MARK = "\ufeff"
_NO_TRANSACTION = re.compile(
    r"(VACUUM|ALTER\s+SYSTEM|(?:CREATE|DROP)\s+(?:DATABASE|TABLESPACE)|REINDEX\s+(?:DATABASE|SYSTEM|SCHEMA))\b"
    r"|(?:(?:CREATE|DROP)\s+(?:UNIQUE\s+)?INDEX|REINDEX\s+\w+|ALTER\s+TABLE\s.*\sDETACH\s.*)\s+(CONCURRENTLY)\b",
    re.IGNORECASE | re.DOTALL,
)
_PERCENT = re.compile(r"%(?:(%)|\(([^)]*)\)[sbt]|([sbt]))?")
# What any engine takes for a comment, a string or a quoted name.
_QUOTED = re.compile(r"""--[^\n]*|/\*.*?\*/|('[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|\$(\w*)\$.*?\$\2\$)""", re.DOTALL)
# Engines disagree on where a string with one of these ends.
_DISPUTED = re.compile(r"""\\|'{3}|"{3}|\b[qQ]'""")
_VERBS = ("SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "TRUNCATE")


def refused_mark(text: str, dialect: str) -> Iterator[str]:
    if dialect in ("postgres", "mysql") and MARK in text and MARK in without_strings(text, dialect):
        yield (
            "Its SQL holds a byte-order mark, which Airflow sends on and its database refuses. Save the file, and any "
            "that it includes, as UTF-8 without one."
        )


def refused_by_driver(text: str, statements: Sequence[Statement], sending: Sending, dialect: str) -> Iterator[str]:
    """Of one text that the operator sends."""
    if dialect == "sqlite" and len(statements) > 1 and not sending.splits and all(s.whole for s in statements):
        yield "It sends several statements at once, which SQLite's driver refuses. Pass split_statements=True."
    if dialect == "postgres" and sending.parameters:
        # Splitting takes the comments out, and gives each statement all the parameters.
        for each in [without_comments(s.text) for s in statements] if sending.splits else [text]:
            yield from _placeholders(each, sending.parameters)


def _placeholders(text: str, parameters: tuple[str, ...] | int) -> Iterator[str]:
    found = [each for each in _PERCENT.finditer(text) if not each[1]]
    names, unnamed = {each[2] for each in found if each[2] is not None}, sum(bool(each[3]) for each in found)
    if any(each[0] == "%" for each in found) or (unnamed and isinstance(parameters, tuple)):
        yield "It has parameters, so the driver takes every % in its SQL for a placeholder. Write a plain one as %%."
    elif isinstance(parameters, tuple) and (lacking := sorted(names.difference(parameters))):
        yield f'Its SQL uses the parameter "{lacking[0][:60]}", which its parameters do not hold.'
    elif isinstance(parameters, int) and (names or unnamed != parameters):
        yield f"Its parameters are a list of {parameters}, and its SQL has {unnamed} of the placeholder %s."


def refused_in_transaction(texts: Sequence[Sequence[Statement]], sending: Sending) -> Iterator[str]:
    """Of all that a task sends to PostgreSQL, which makes one transaction of statements that arrive together."""
    inside = not sending.autocommit
    for statements in texts:
        together = len(statements) > 1 and not sending.splits
        for statement in statements:
            first = statement.text[:8].upper()
            if first.startswith(("BEGIN", "START", "COMMIT", "END", "ROLLBACK")):
                inside = first.startswith(("BEGIN", "START"))
            elif (inside or together) and (found := _NO_TRANSACTION.match(statement.text[:2000])):
                words = " ".join((found[1] or found[2]).upper().split())
                needs = ["autocommit=True"] * (not sending.autocommit) + ["split_statements=True"] * together
                how = f"Pass {' and '.join(needs)}." if needs else "Move it after the COMMIT."
                yield f"It runs {words} inside a transaction, which PostgreSQL refuses. {how}"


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

"""Errors that preparing each statement does not show, since they lie in how the text is sent."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from weave_airflow.model.definition import Sending
from weave_airflow.sql.redacting import without_comments
from weave_airflow.sql.statement import Statement

_NO_TRANSACTION = re.compile(
    r"(VACUUM|ALTER\s+SYSTEM|(?:CREATE|DROP)\s+(?:DATABASE|TABLESPACE)|REINDEX\s+(?:DATABASE|SYSTEM|SCHEMA))\b"
    r"|(?:(?:CREATE|DROP)\s+(?:UNIQUE\s+)?INDEX|REINDEX\s+\w+|ALTER\s+TABLE\s.*\sDETACH\s.*)\s+(CONCURRENTLY)\b",
    re.IGNORECASE | re.DOTALL,
)
_PERCENT = re.compile(r"%(?:(%)|\(([^)]*)\)[sbt]|([sbt]))?")


def refused_by_driver(text: str, statements: Sequence[Statement], sending: Sending) -> Iterator[str]:
    if sending.parameters:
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
    """The server makes one transaction of statements that arrive together."""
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

"""A filter is one SQL condition, and stays one inside the statement that it is put into."""

from __future__ import annotations

import re
from itertools import accumulate

from weave_airflow.sql.dialect import Dialect
from weave_airflow.sql.identifiers import TableName


def not_a_condition(text: str, dialect: Dialect) -> str | None:
    """What can be said against it with no database."""
    code = dialect.condition_quotes.sub(" ", text)
    depths = list(accumulate(((mark == "(") - (mark == ")") for mark in code), initial=0))
    if ";" in code or "\0" in text:
        return "it must be one condition, with no semicolon"
    if min(depths) < 0 or depths[-1]:
        return "its brackets do not pair up"
    if re.search(dialect.parameter, code):
        return "it has a parameter, and nothing gives that a value"
    return None


def filtered(table: TableName, text: str | None) -> str:
    """What follows FROM."""
    if not (text and text.strip()):
        return table.sql
    # The filter may end in a comment.
    return f"{table.sql} WHERE ({table.dialect.strictly(text)}\n)"

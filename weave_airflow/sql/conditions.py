"""A filter is one SQL condition, and stays one inside the statement that it is put into."""

from __future__ import annotations

import re
from itertools import accumulate

from weave_airflow.sql.identifiers import TableName
from weave_airflow.sql.redacting import without_strings

_SQLITE_QUOTES = re.compile(r"""--[^\n]*|/\*.*?\*/|'[^']*'|`[^`]*`|\[[^\]]*\]|"(?P<name>(?:[^"]|"")*)\"""", re.DOTALL)


def not_a_condition(text: str, dialect: str) -> str | None:
    """What can be said against it with no database."""
    if dialect == "sqlite":
        code = _SQLITE_QUOTES.sub(" ", text)
    else:
        code = re.sub(r'"[^"]*"', " ", without_strings(text, "postgres"))
    depths = list(accumulate(((mark == "(") - (mark == ")") for mark in code), initial=0))
    if ";" in code or "\0" in text:
        return "it must be one condition, with no semicolon"
    if min(depths) < 0 or depths[-1]:
        return "its brackets do not pair up"
    if re.search(r"\?|(?<!\w)[:@$]\w" if dialect == "sqlite" else r"(?<!\w)\$\d", code):
        return "it has a parameter, and nothing gives that a value"
    return None


def filtered(table: TableName, text: str | None) -> str:
    """What follows FROM."""
    if not (text and text.strip()):
        return table.sql
    if table.dialect == "sqlite":
        # It would read a misspelt "name" as a string, and select the wrong rows in silence.
        text = _SQLITE_QUOTES.sub(_in_backticks, text)
    # The filter may end in a comment.
    return f"{table.sql} WHERE ({text}\n)"


def _in_backticks(found: re.Match[str]) -> str:
    return found[0] if found["name"] is None else "`" + found["name"].replace('""', '"').replace("`", "``") + "`"

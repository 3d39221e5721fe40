"""The little that must be known of a statement as it is sent. Parsing waits until the task has ended."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from weave_airflow.sql.dialect import BACKSLASH_STRINGS, STANDARD_STRINGS

_FLAGS = re.IGNORECASE | re.DOTALL
_NAME = r"""(?:"[^"]*"|`[^`]*`|\w+)"""
_CONTROL = re.compile(
    rf"""(?:\A|(?<=;))\s*(?:
      (?P<BEGIN>START\s+TRANSACTION[^;]*|BEGIN(?:\s+(?:TRANSACTION|WORK|ISOLATION|READ|DEFERRED|IMMEDIATE|EXCLUSIVE)\b[^;]*)?)
    | ROLLBACK(?:\s+(?:TRANSACTION|WORK))?\s+TO\s+(?:SAVEPOINT\s+)?(?P<ROLLBACK_TO>{_NAME})
    | (?P<COMMIT>COMMIT|END)(?:\s+(?:TRANSACTION|WORK))?(?:\s+AND\s+(?:NO\s+)?CHAIN)?
    | (?P<ROLLBACK>ROLLBACK|ABORT)(?:\s+(?:TRANSACTION|WORK))?(?:\s+AND\s+(?:NO\s+)?CHAIN)?
    | SAVEPOINT\s+(?P<SAVEPOINT>{_NAME})
    | RELEASE\s+(?:SAVEPOINT\s+)?(?P<RELEASE>{_NAME})
    | (?P<CONTEXT>USE\s[^;]+|(?:SET\s+(?:SESSION\s+|LOCAL\s+)?(?:search_path|SCHEMA)|RESET\s+search_path)\b[^;]*)
    | ATTACH\s+(?P<ATTACH>[^;]+)
    )\s*(?:;|\Z)""",
    _FLAGS | re.VERBOSE,
)
_BODY = re.compile(r"\bCREATE\b[^;]{0,200}?\b(?:TRIGGER|PROCEDURE|FUNCTION|EVENT)\b[^;]*\bBEGIN\b", _FLAGS)
_HEAD = re.compile(
    r"\s*(?:(?P<rows>INSERT|REPLACE)\b(?:(?!\bSELECT\b)[^;']){1,5000}?\bVALUES(?=\s*\()|UPDATE\b[^;']{1,500}?\bSET\b"
    r"|(?:DELETE|SELECT)\b[^;']{1,5000}?\bWHERE\b)",
    _FLAGS,
)
_QUERY = re.compile(
    r"[\s(]*(?:SELECT|WITH|TABLE|VALUES|FROM)\b(?!\s+(?:\*\s+FROM\s+)?\w*[._]\w+\s*\((?!.*\bFROM\b))(?!.*(?:\b(?:INSERT|UPDATE|DELETE|INTO)\b|;\s*\S))",
    _FLAGS,
)
_ROWS = re.compile(r"\s*(?:INSERT|REPLACE|UPDATE|MERGE|COPY|DELETE\b.*\bWHERE)\b(?!.*;\s*\S)", _FLAGS)
_CATALOGUE = re.compile(
    r"\b(?:pg_catalog|information_schema|sqlite_(?:temp_)?(?:master|schema))\b"
    r"|\bFROM\s+(?:pg_(?:type|class|namespace|tables|views|attribute|database|indexes|stat\w+)\b|(?:duckdb|pragma)_\w+)",
    _FLAGS,
)
_IDLE = re.compile(
    r"\s*(?:\Z|(?:SHOW|DESC|DESCRIBE|PRAGMA|SUMMARIZE|DEALLOCATE|FETCH|CLOSE|DETACH)\b(?!.*;\s*\S))", _FLAGS
)
_COMMITS = re.compile(
    r"\s*(?:CREATE|ALTER|DROP|TRUNCATE|RENAME|LOCK|UNLOCK|GRANT|ANALYZE|OPTIMIZE)\b(?!\s+TEMP)", _FLAGS
)
_ROW = r"\((?:[^()]++|\((?:[^()]++|\([^()]*+\))*+\))*+\)"
_MORE_ROWS = re.compile(rf"\bVALUES\s*{_ROW}(?P<more>(?:\s*,\s*{_ROW})++)", _FLAGS)
_SET_CONFIG = re.compile(
    r"SELECT\s+(?:pg_catalog\.)?set_config\(\s*'search_path'\s*,\s*'([^']*)'\s*,\s*(\w+)\s*\)", _FLAGS
)
_NUMBER = re.compile(r"\b\d+\b")
_LITERAL = re.compile(r"'[^']*'")


class Kind(Enum):
    BEGIN = auto()
    COMMIT = auto()
    ROLLBACK = auto()
    SAVEPOINT = auto()
    RELEASE = auto()
    ROLLBACK_TO = auto()
    # It sets the schemas in which later names are looked for.
    CONTEXT = auto()
    ATTACH = auto()
    # It uses none of the user's tables.
    IDLE = auto()
    QUERY = auto()
    # It changes some rows, so that sending it again tells nothing new.
    ROWS = auto()
    OTHER = auto()


class Piece(NamedTuple):
    kind: Kind
    text: str
    # The same for statements that differ only in their values.
    shape: str = ""
    # Its start, if that names all of its tables.
    head: str | None = None
    # On MySQL it ends the transaction.
    commits: bool = False


def only_values_follow(text: str, head: str) -> bool:
    rest = text[len(head) :].lower()
    return "select" not in rest and ";" not in rest.rstrip("; \n") and "from" not in rest


def masked(text: str, *, backslashes: bool = False) -> str:
    """Blanks its comments, and the insides of its strings. Positions hold."""

    def blank(found: re.Match[str]) -> str:
        return found["name"] or (f"'{' ' * (len(found[0]) - 2)}'" if found["string"] else " " * len(found[0]))

    return (BACKSLASH_STRINGS if backslashes else STANDARD_STRINGS).sub(blank, text)


def pieces(text: str, *, backslashes: bool = False) -> Iterator[Piece]:
    """Cuts it at the statements that steer the session, and leaves what is between them together."""
    if (head := _HEAD.match(text)) and only_values_follow(text, head[0]) and "--" not in head[0]:
        yield _piece(text, head[0])
        return
    text = _SET_CONFIG.sub(_as_set, text) if "set_config" in text else text
    bare, start = masked(text, backslashes=backslashes), 0
    for found in _CONTROL.finditer(bare):
        name = str(found.lastgroup)
        if found[name].upper() == "END" and len(_BODY.findall(bare, start, found.start())) > _ends(bare, start, found):
            continue
        if bare[start : found.start()].strip():
            yield _piece(text[start : found.start()], bare[start : found.start()])
        yield Piece(Kind[name], text[slice(*found.span(name))])
        start = found.end()
        if "CHAIN" in (words := found[0].upper().rstrip(";").split()) and "NO" not in words:
            yield Piece(Kind.BEGIN, "")
    if bare[start:].strip():
        yield _piece(text[start:], bare[start:])


def _as_set(found: re.Match[str]) -> str:
    return f"SET {'LOCAL ' * (found[2].lower() == 'true')}search_path TO {found[1] or 'DEFAULT'}"


def _ends(bare: str, start: int, found: re.Match[str]) -> int:
    return len(re.findall(r";\s*END\s*;", bare[start : found.start()], _FLAGS))


def _piece(text: str, bare: str) -> Piece:
    """`bare` is it with its strings blanked, or as much of it as names tables."""
    kind = Kind.QUERY if _QUERY.match(bare) else Kind.ROWS if _ROWS.match(bare) else Kind.OTHER
    if _IDLE.match(bare) or (kind is Kind.QUERY and _CATALOGUE.search(bare)):
        return Piece(Kind.IDLE, text)
    head = _HEAD.match(bare)
    if head and only_values_follow(bare, head[0]):
        # Rows that are written out say nothing of tables, and there may be megabytes of them.
        return Piece(kind, f"{head[0]} (NULL)" if head["rows"] else text, head[0], head[0])
    # A driver sends a batch as one text, of statements that differ only in their values.
    is_alike = head and all(part.lstrip().startswith(head[0].lstrip()) for part in bare.rstrip("; \n").split(";"))
    if head and head["rows"] and is_alike and "select" not in bare.lower():
        return Piece(Kind.ROWS, f"{head[0]} (NULL)", head[0])
    for found in reversed(list(_MORE_ROWS.finditer(bare))):
        if "select" not in found["more"].lower():
            text, bare = (each[: found.start("more")] + each[found.end() :] for each in (text, bare))
    shape = ";".join(dict.fromkeys(_NUMBER.sub("0", _LITERAL.sub("''", bare)).split(";")))
    return Piece(kind, text, shape, commits=bool(_COMMITS.match(bare)))

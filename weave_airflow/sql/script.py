"""Splits SQL text into statements and parses each, within limits of size and nesting."""

from __future__ import annotations

import logging
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import lru_cache
from itertools import accumulate

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from weave_airflow.sql.commands import as_parsable, read_command
from weave_airflow.sql.dialect import Dialect
from weave_airflow.sql.effects import read_tree
from weave_airflow.sql.statement import Name, Statement

MOST_CHARACTERS = 1_000_000
MOST_NESTING = 40
# The parser backtracks, which can take exponential time. Real SQL makes two or three nodes for each token.
_NODES_PER_TOKEN = 50
# Looking up an enum's member for each token is a measurable part of a check.
_OPEN, _CLOSE, _END = TokenType.L_PAREN, TokenType.R_PAREN, TokenType.SEMICOLON

# A body's semicolons do not end the statement, and where the body does end takes the engine's own grammar.
_HAS_BODY = re.compile(
    r"CREATE\b.{0,80}?\b(TRIGGER|PROCEDURE|FUNCTION|EVENT)\b.*\bBEGIN\b"
    r"|BEGIN (?!TRANSACTION|WORK|TRAN\b|ISOLATION|READ|DEFERRED|IMMEDIATE|EXCLUSIVE)"
    r"|(IF|WHILE|LOOP|FOR|DELIMITER)\b"
)

_trees = ContextVar[dict[tuple[str, Dialect], exp.Expr] | None]("trees", default=None)

# Its warnings quote the SQL.
logging.getLogger("sqlglot").setLevel(logging.ERROR)


@lru_cache(maxsize=8192)
def read_script(text: str, dialect: Dialect) -> tuple[Statement, ...]:
    if len(text) > MOST_CHARACTERS:
        return (_not_understood("", f"its SQL is over the limit of {MOST_CHARACTERS:,} characters", whole=False),)
    if "\0" in text:
        # A driver would send only what comes before it.
        return (_not_understood("", "its SQL holds a NUL character", whole=False),)
    try:
        tokens = dialect.grammar.tokenize(text)
    except SqlglotError:
        alone = ";" not in text.rstrip("; \n")
        return (_not_understood(text.strip(), "its SQL has a quote or comment that never closes", whole=alone),)
    statements = []
    line, counted = 1, 0
    for part in _split(tokens):
        start = part[0].start
        line, counted = line + text.count("\n", counted, start), start
        if _has_body(part) and text[part[-1].end + 1 :].strip("; \n"):
            incomplete = "its SQL holds a procedural block"
            statements.append(replace(_not_understood(text[start:], incomplete, whole=False), line=line))
            break
        statement = _read(text, part, dialect)
        statements.append(statement if statement.line == line else replace(statement, line=line))
    return tuple(statements)


def parse_one(text: str, dialect: Dialect) -> tuple[exp.Expr, list[Token]]:
    """The tree of a statement that `read_script` has understood."""
    tokens = dialect.grammar.tokenize(text)
    return _parse(text, tokens, dialect), tokens


@contextmanager
def keeping_trees() -> Iterator[None]:
    """Within it, `take_tree` does not parse a statement that has just been read."""
    token = _trees.set({})
    try:
        yield
    finally:
        _trees.reset(token)


def take_tree(text: str, dialect: Dialect) -> exp.Expr:
    """The tree of a statement that `read_script` has understood. The caller may change it."""
    kept = (_trees.get() or {}).pop((text, dialect), None)
    return kept or parse_one(as_parsable(text) or text, dialect)[0]


def read_name(text: str, dialect: Dialect) -> Name | None:
    """A table's name as an operator's argument gives it."""
    statements = read_script(f"SELECT 1 FROM {dialect.table_argument(text)}", dialect)
    if len(statements) == 1 and len(statements[0].reads) == 1 and not statements[0].reads[0].aliased:
        return statements[0].reads[0]
    return None


def _split(tokens: Sequence[Token]) -> Iterator[list[Token]]:
    part: list[Token] = []
    depth = 0
    for token in tokens:
        kind = token.token_type
        depth += (kind is _OPEN) - (kind is _CLOSE)
        if kind is not _END or depth > 0:
            part.append(token)
        elif part:
            yield part
            part, depth = [], 0
    if part:
        yield part


def _has_body(tokens: Sequence[Token]) -> bool:
    if not tokens[0].text.upper().startswith(("CREATE", "BEGIN", "IF", "WHILE", "LOOP", "FOR", "DELIMITER")):
        return False
    outline = " ".join("?" if "STRING" in t.token_type.name else t.text.upper() for t in tokens[:400])
    return _HAS_BODY.match(outline) is not None


def _read(text: str, tokens: list[Token], dialect: Dialect) -> Statement:
    start = tokens[0].start
    own = text[start : tokens[-1].end + 1]
    if own.count("(") > MOST_NESTING and _nesting(tokens) > MOST_NESTING:
        return _not_understood(own, f"its SQL is nested deeper than the limit of {MOST_NESTING}", whole=False)
    if parsable := as_parsable(own):
        return replace(read_script(parsable, dialect)[0], text=own)
    try:
        if command := read_command(own, tokens, dialect):
            return command
        statement = read_tree(tree := _parse(text, tokens, dialect), own, start, dialect)
        if (trees := _trees.get()) is not None:
            trees[own, dialect] = tree
        return statement
    except Exception as error:  # noqa: BLE001
        if "recursion depth" in str(error):
            return _not_understood(own, "its SQL is nested too deeply to parse", whole=False)
        # Besides its own errors, the parser raises many kinds on syntax that it half knows.
        return _not_understood(own, "Weave's SQL parser could not read one of its statements", whole=True)


def _parse(text: str, tokens: list[Token], dialect: Dialect) -> exp.Expr:
    [tree] = dialect.grammar.parser(max_nodes=1000 + _NODES_PER_TOKEN * len(tokens)).parse(tokens, text)
    assert tree is not None
    return tree


def _nesting(tokens: Sequence[Token]) -> int:
    steps = ((token.token_type is _OPEN) - (token.token_type is _CLOSE) for token in tokens)
    return max(accumulate(steps, initial=0))


def _not_understood(text: str, incomplete: str, *, whole: bool) -> Statement:
    return Statement(text, incomplete_reason=incomplete, opaque=True, whole=whole)

"""Finds what a source's query compares with its bookmark, and asks how far that has got."""

from __future__ import annotations

from datetime import UTC, date, datetime, time

from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError

from weave_airflow.sql.dialect import Dialect


def as_moment(value: object) -> datetime | None:
    """A time with no zone is labelled UTC, so that it reads the same when it is written back into a query."""
    if isinstance(value, str):
        try:
            moment = datetime.fromisoformat(value)
        except ValueError:
            return None
        # Text is compared as it is spelled, whatever its zone.
        return min(moment.replace(tzinfo=UTC), as_moment(moment) or moment)
    if isinstance(value, datetime):
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
    return datetime.combine(value, time(), UTC) if isinstance(value, date) else None


def latest(value: str, rows: str, now: datetime) -> str:
    """A row that is dated in the future would carry the bookmark past those that have yet to be written."""
    return f"SELECT max({value}) FROM {rows} WHERE {value} <= '{now.isoformat(' ')}'"


def questions(query: str, dialect: Dialect, since: datetime, now: datetime) -> list[str] | None:
    """A query for the latest value of each thing compared with `since`. None if one of them cannot be followed."""
    grammar = dialect.grammar
    try:
        tree = parse_one(query.removeprefix("\ufeff"), dialect=grammar)
        spellings = (since, since.replace(hour=0, minute=0, second=0, microsecond=0))
        literals = [each for each in tree.find_all(exp.Literal) if each.is_string and as_moment(each.name) in spellings]
        found = [_latest_compared(literal, now) for literal in literals]
        # With a limit, the latest row of the source need not have been read.
        if tree.find(exp.Limit, exp.Fetch) or None in found:
            return None
        return [each.sql(grammar) for each in found if each]
    except (SqlglotError, RecursionError):
        return None


def _latest_compared(literal: exp.Expr, now: datetime) -> exp.Select | None:
    bound = literal
    while isinstance(bound.parent, exp.Cast | exp.Paren | exp.Sub) and bound.parent.this is bound:
        bound = bound.parent
    test = bound.parent
    if isinstance(test, exp.GT | exp.GTE) and test.expression is bound:
        value = test.this
    elif isinstance(test, exp.LT | exp.LTE) and test.this is bound:
        value = test.expression
    elif isinstance(test, exp.Between) and test.args["low"] is bound:
        value = test.this
    else:
        return None
    clause = test.find_ancestor(exp.Where, exp.Join, exp.Select)
    select = clause.parent if isinstance(clause, exp.Where | exp.Join) else None
    if not isinstance(select, exp.Select):
        return None
    # In the type that it is compared in: a local time that meets a time with a zone is converted.
    typed = exp.case().when(exp.true(), exp.Max(this=value.copy())).else_(bound.copy())
    rows = {part: select.copy().args.get(part) for part in ("from_", "joins", "where")}
    question = exp.Select(expressions=[typed], **rows)
    question = question.where(exp.LTE(this=value.copy(), expression=exp.Literal.string(now.isoformat(" "))))
    outer: exp.Expr | None = select
    while outer:
        if named := outer.args.get("with_"):
            inner = exp.select("*").from_(question.subquery("latest"))
            inner.set("with_", named.copy())
            question = inner
        outer = outer.parent
    return question

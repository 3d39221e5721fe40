"""What SQL says of a table: which rows a task replaces, and which columns are joined to another table's."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta

from sqlglot import exp

from weave_airflow.measure.batch.source import time_of
from weave_airflow.model.tables import Table
from weave_airflow.sql.dialect import Dialect
from weave_airflow.sql.script import parse_one, read_script
from weave_airflow.sql.statement import Action

MOST_CHARACTERS = 100_000
_TEMPLATE = re.compile(r"\{\{.*?\}\}|%(?:\(\w+\))?s", re.DOTALL)
_DAY = re.compile(r"(?:19|20)\d\d-?[01]\d-?[0-3]\d(?:[ T]00:00:00\S*)?")


@dataclass(frozen=True, slots=True)
class Hints:
    # In lower case, the columns that its writes compare with something, each with the days that they name.
    days: dict[str, list[datetime]] = field(default_factory=dict)
    # It deletes rows before it adds them, so running it again does no harm.
    deletes: bool = False
    # What else its DELETE asks of a row: "region = 'north'".
    only: str | None = None
    # A column of its own, and the table and column that it is joined to.
    links: tuple[tuple[str, Table, str], ...] = ()


def hints_for(table: Table, dialect: Dialect, own: Iterable[str], others: Iterable[str]) -> Hints:
    """`own` is the SQL that the task ran, and `others` that of its DAG's other tasks, which is not rendered."""
    hints, links = Hints(), list[tuple[str, Table, str]]()
    for action, tree in _trees(table, dialect, own):
        links += _links(tree, table, is_written=action is not None)
        if action is None:
            continue
        is_delete = isinstance(tree, exp.Delete)
        # What a DELETE says stands, since an INSERT may name its source's days.
        days = _days(tree)
        hints = replace(
            hints, days=hints.days | days if is_delete else days | hints.days, deletes=hints.deletes or is_delete
        )
        if is_delete and (where := tree.args.get("where")):
            hints = replace(hints, only=_only(where.this, dialect))
    joining = (text for text in others if "join" in text.lower())
    links += [
        link for action, tree in _trees(table, dialect, joining) if action is None for link in _links(tree, table)
    ]
    return replace(hints, links=tuple(dict.fromkeys(links)))


def _trees(table: Table, dialect: Dialect, texts: Iterable[str]) -> Iterator[tuple[Action | None, exp.Expr]]:
    """Gives each statement that names the table, with what it does to it."""
    left = MOST_CHARACTERS
    for text in texts:
        if table.name.lower() not in text.lower() or (left := left - len(text)) < 0:
            continue
        for statement in read_script(_TEMPLATE.sub("NULL", text), dialect):
            action = next((each.action for each in statement.effects if each.table.name == table.name), None)
            if not statement.opaque and (action or any(name.name == table.name for name in statement.reads)):
                with suppress(Exception):  # it was understood by its first words
                    yield action, parse_one(statement.text, dialect)[0]


def _days(tree: exp.Expr) -> dict[str, list[datetime]]:
    found: dict[str, list[datetime]] = {}
    for test in tree.find_all(exp.EQ, exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between, exp.In):
        column = test.this.find(exp.Column)
        if column and not test.find(exp.Select, exp.Interval) and len(list(test.find_all(exp.Column))) == 1:
            days = [
                day for each in test.find_all(exp.Literal) if _DAY.fullmatch(each.name) and (day := time_of(each.name))
            ]
            step = timedelta(days=isinstance(test, exp.GT) - isinstance(test, exp.LT))
            # An open end names no last day.
            open_end = [datetime.max] if isinstance(test, exp.GT | exp.GTE) and days else []  # noqa: DTZ901
            known = found.setdefault(column.name.lower(), [])
            known += [day + step for day in days] + open_end
    for days in found.values():
        if len(days) > 2 and datetime.max in days:  # noqa: DTZ901
            days.remove(datetime.max)  # noqa: DTZ901
    return found


def _only(condition: exp.Expr, dialect: Dialect) -> str | None:
    tests = condition.flatten() if isinstance(condition, exp.And) else [condition]
    plain = [
        f"{test.this.this.sql(dialect.grammar)} = {test.expression.sql(dialect.grammar)}"
        for test in tests
        if isinstance(test, exp.EQ) and isinstance(test.this, exp.Column) and isinstance(test.expression, exp.Literal)
        if test.expression.is_string and not re.search(r"\d{4}", test.expression.name)
    ]
    return " AND ".join(plain) or None


def _links(tree: exp.Expr, table: Table, *, is_written: bool = False) -> Iterator[tuple[str, Table, str]]:
    """A statement that fills the table is taken to give a joined column its own name."""
    made = {cte.alias.lower() for cte in tree.find_all(exp.CTE)}
    for join in tree.find_all(exp.Join):
        select = join.find_ancestor(exp.Select)
        if select is None or not isinstance(joined := join.this, exp.Table):
            continue
        tables = {each.alias_or_name.lower(): each for each in select.find_all(exp.Table)}
        first = next(iter(tables.values())) if not (source := select.args.get("from_")) else source.this
        pairs = [(first, name.name, name.name) for name in join.args.get("using") or ()]
        for test in [on] if isinstance(on := join.args.get("on"), exp.EQ) else ():
            if all(isinstance(side, exp.Column) for side in test.iter_expressions()):
                ours, theirs = sorted(
                    test.iter_expressions(), key=lambda side: tables.get(side.text("table").lower()) is joined
                )
                pairs.append((tables.get(ours.text("table").lower()), ours.name, theirs.name))
        for left, column, key in pairs:
            is_ours = left is not None and left.name.lower() == table.name.lower()
            if (is_ours or is_written) and joined.name.lower() not in (*made, table.name.lower()):
                yield column.lower(), replace(table, schema=joined.db or table.schema, name=joined.name), key.lower()

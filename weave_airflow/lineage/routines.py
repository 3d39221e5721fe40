"""Looks into the functions, procedures, blocks and triggers that a task has run, as the database now has them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from weave_airflow.engines.interface import CatalogueQueries
from weave_airflow.engines.link import Link
from weave_airflow.sql.plpgsql import statements_in
from weave_airflow.sql.script import read_script
from weave_airflow.sql.statement import Action, Name, Statement

MOST_ROUTINES, MOST_TRIGGERED = 50, 100
_FIRE_TRIGGERS = (Action.WRITE, Action.DELETE_SOME, Action.EMPTY)
_CALL = re.compile(r"CALL\s+(.+)", re.IGNORECASE | re.DOTALL)
_DO = re.compile(
    r"DO\s+(?:LANGUAGE\s+plpgsql\s+)?(\$\w*\$)(.*)\1(?:\s*LANGUAGE\s+'?plpgsql'?)?\s*", re.IGNORECASE | re.DOTALL
)


class Routines:
    def __init__(self, link: Link) -> None:
        self._link = link
        self._queries = (link.engine and link.engine.describe) or CatalogueQueries()
        self._seen: set[Name] = set()
        self._triggered: set[tuple[str, str]] = set()

    def opened(self, statement: Statement) -> Iterator[Statement]:
        """Gives the statements inside it, and then itself. It stays incomplete if any of them is not known."""
        dialect = self._link.database.dialect
        if not self._queries.routines:
            yield statement
        elif found := _DO.fullmatch(statement.text):
            yield from self._inside(found[2], "its DO block")
        elif found := _CALL.fullmatch(statement.text):
            [called] = read_script(f"SELECT {found[1]}", dialect)
            yield from self.opened(called) if called.calls else (statement,)
        else:
            is_known = True
            for call in statement.calls:
                name = Name("", call.schema.lower(), call.name.lower())
                if name in self._seen:
                    continue
                bodies = self._link.bodies(self._queries.routines, name) if len(self._seen) < MOST_ROUTINES else None
                if not bodies:
                    is_known = False
                    continue
                self._seen.add(name)
                for body in bodies:
                    yield from self._inside(body, f"the function {call.name}")
            yield replace(statement, incomplete_reason=None) if statement.calls and is_known else statement
            yield from self._of_triggers(statement)

    def _of_triggers(self, statement: Statement) -> Iterator[Statement]:
        for table in (effect.table for effect in statement.effects if effect.action in _FIRE_TRIGGERS):
            if (table.schema, table.name) not in self._triggered and len(self._triggered) < MOST_TRIGGERED:
                self._triggered.add((table.schema, table.name))
                for body in self._link.bodies(self._queries.triggers, table) or ():
                    yield from self._inside(body, f'a trigger on "{table.name}"')

    def _inside(self, body: str, owner: str) -> Iterator[Statement]:
        for text in statements_in(body):
            if text is None:
                yield Statement("", incomplete_reason=f"{owner} puts SQL together as it runs")
                continue
            for statement in read_script(text, self._link.database.dialect):
                yield from self.opened(statement)

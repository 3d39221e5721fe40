"""Decides whether a database's refusal is the statement's fault, or may not hold when the task runs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from weave_airflow.analysis.graph import Graph
from weave_airflow.analysis.names import Session
from weave_airflow.analysis.sql.commands import changes_grammar
from weave_airflow.analysis.sql.quoting import clause_at, excerpt, marked, scrubbed
from weave_airflow.analysis.sql.statement import Statement
from weave_airflow.model.snapshot import Dag, Task
from weave_airflow.model.study import Doubt, Fault, Objection
from weave_airflow.model.tables import Index, Table
from weave_airflow.services.reading import Reading, Said, words
from weave_airflow.warehouse.adapter import Refusal
from weave_airflow.warehouse.link import Link


class RefusedError(Exception):
    def __init__(self, refusal: Refusal, sql: str) -> None:
        self.refusal, self.sql = refusal, sql


class Refusals:
    """For one script of one task."""

    def __init__(
        self, reading: Reading, index: Index, graph: Graph, dag: Dag, task: Task, link: Link, session: Session
    ) -> None:
        self._reading, self._index, self._graph, self._dag, self._task = reading, index, graph, dag, task
        self._link, self._session = link, session
        self._dialect = session.database.dialect or ""
        # An earlier statement did something that Weave could not follow.
        self._blind = False
        self._other_grammar = False
        self._keyed: set[str] = set()

    def skip(self) -> None:
        """Moves past SQL that Weave does not have."""
        self._blind = True

    def step(self, statement: Statement) -> None:
        self._blind |= statement.gap is not None
        self._other_grammar |= changes_grammar(statement)
        self._keyed |= _keyed_by(statement)

    def verdict(self, error: RefusedError, said: Said, number: int) -> Fault | Doubt:
        refusal, statement = error.refusal, said.statement
        assert said.source is not None
        message = scrubbed(refusal.message, statement.text, self._dialect)
        if why := next(self._excuses(refusal, said), None):
            return Doubt(f"its database refused statement {number} ({message}), but {why}")
        clause = clause_at(error.sql, refusal.position) if refusal.position is not None else None
        # With stand-ins, the database saw another text than the user's.
        position = refusal.position if error.sql == statement.text else None
        line = statement.line + statement.text.count("\n", 0, position or 0)
        file = said.source.file
        return Fault(
            refusal.objection,
            message,
            refusal.name,
            self._link.conn_id,
            number,
            excerpt(statement.text, self._dialect),
            None if refusal.objection is Objection.SYNTAX else clause,
            file,
            line if file else None,
            marked(statement.text, self._dialect, position, refusal.name),
        )

    def _excuses(self, refusal: Refusal, said: Said) -> Iterator[str]:
        """Why a refusal now need not mean a failure when the task runs."""
        objection, name = refusal.objection, refusal.name or ""
        assert said.source is not None
        if objection in (Objection.UNSURE, Objection.READ_ONLY):
            yield "that may not be the statement's fault"
        # A word that touches a template's value is only part of a name.
        spelled = words(re.sub(r"\{\{.*?\}\}", "0", said.source.text))
        is_spelled_out = objection in (Objection.COLUMN, Objection.TABLE) and words(name) <= spelled
        if said.approximate and not is_spelled_out:
            yield "it lacked values that a run would give it"
        if self._other_grammar:
            yield "an earlier statement changes how its SQL is read"
        if self._task.work.hooked:
            yield "its pre_execute hook may change that"
        if objection is Objection.SYNTAX:
            return
        if self._blind:
            yield "an earlier statement that Weave cannot follow may change that"
        mentioned, objects = words(refusal.message), self._index.objects
        named = (*said.statement.reads, *(effect.table for effect in said.statement.effects))
        if objection is not Objection.MEANING and mentioned & self._reading.dated_words(self._dag, self._task, said):
            yield "that name may depend on the run's date"
        if objection is Objection.OBJECT and ("*" in objects or objects & mentioned):
            yield "a task may create what it lacks"
        if objection is Objection.TABLE and (name.lower() in objects or name.startswith("sqlite_")):
            yield "a task may create what it lacks"
        if objection is Objection.TABLE and self._dialect == "postgres" and re.search(r"_seq\d*$", name):
            yield "that may be the sequence of a column that a task creates"
        if objection in (Objection.COLUMN, Objection.MEANING):
            names = words(" ".join([name, *(each.name for each in named)]))
            if named and (task_id := self._reshaping_upstream(names)):
                yield f'"{task_id}", which runs earlier, may change its tables'
        if refusal.wants_key and {each.name for each in named} & {*self._keyed, *self._keyed_upstream()}:
            yield "this run gives its table a primary key first, which may mend that"
        if objection in (Objection.TABLE, Objection.OBJECT):
            table = next((self._session.resolve(n) for n in named if n.name.lower() == name.lower()), None)
            # Such as a sequence, or a table that a function is given as a string.
            if objection is Objection.TABLE and table is None and words(name) <= words(said.statement.text):
                yield "it names that table where Weave cannot stand in for it"
            if table and table.schema.lower() in objects and self._link.exists(replace(table, name="")) is False:
                yield "a task creates its schema, and may put the table there"
            if task_id := self._unfollowed_upstream(table):
                yield f'"{task_id}", which runs earlier, may create what it lacks'
            if self._index.gap:
                yield f"another DAG may create what it lacks, and {self._index.gap}"

    def _unfollowed_upstream(self, table: Table | None) -> str | None:
        """An earlier task that may create a table in a way that Weave does not see."""
        for task_id in reversed(self._graph.ancestors(self._task.task_id)):
            earlier = self._graph.tasks[task_id]
            if earlier.study.tables.gap or (not earlier.work.has_sql and table in earlier.study.tables.writes):
                return task_id
        return None

    def _keyed_upstream(self) -> Iterator[str]:
        for task_id in self._graph.ancestors(self._task.task_id):
            for script in self._reading.scripts(self._dag, self._graph.tasks[task_id]):
                yield from (name for p in script.parts if isinstance(p, Said) for name in _keyed_by(p.statement))

    def _reshaping_upstream(self, names: set[str]) -> str | None:
        """An earlier task that is not followed, and may alter a table or column of one of these names."""
        for task_id in reversed(self._graph.ancestors(self._task.task_id)):
            earlier = self._graph.tasks[task_id]
            tables = earlier.study.tables
            # Code that declares a table as its outlet says nothing of that table's columns.
            if earlier.work.gap and (tables.gap or any(words(table.name) <= names for table in tables.writes)):
                return task_id
            parts = (part for script in self._reading.scripts(self._dag, earlier) for part in script.parts)
            if tables.gap and any(_may_reshape(part, names) for part in parts):
                return task_id
        return None


def _keyed_by(statement: Statement) -> set[str]:
    adds_key = re.search(r"\bPRIMARY\s+KEY\b", statement.text, re.IGNORECASE)
    return {effect.table.name for effect in statement.effects} if adds_key else set()


def _may_reshape(part: Said | Fault | Doubt, names: set[str]) -> bool:
    if not isinstance(part, Said):
        return isinstance(part, Doubt)
    said = words(part.statement.text) if part.statement.gap else set()
    calls_code = said & {"call", "execute", "perform"} or "calls the function" in (part.statement.gap or "")
    return bool(calls_code or (part.statement.opaque and said & names and said & {"alter", "create"}))

"""Renders and parses tasks' SQL, and finds their tables."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from weave_airflow.allocation.rendering import ReadAllocation, render_allocation
from weave_airflow.engines.connections import Warehouses
from weave_airflow.engines.link import Link
from weave_airflow.lineage.parse_cache import Parses
from weave_airflow.lineage.task_tables import Ledger, declared
from weave_airflow.lineage.templates import ANOTHER_DATE, HIDDEN, Rendered, Renderer, Unrendered
from weave_airflow.model.allocation import Allocation, Side
from weave_airflow.model.analysis import ErrorKind, SqlError, TaskAnalysis, Unverified
from weave_airflow.model.definition import NamedTable, NoSql, Reference, Script, SqlText
from weave_airflow.model.finding import stable_id
from weave_airflow.model.snapshot import Dag, Task
from weave_airflow.model.tables import Database, IndexedDag
from weave_airflow.sql import slips
from weave_airflow.sql.commands import parse_search_path
from weave_airflow.sql.identifiers import parse_table
from weave_airflow.sql.names import SqlSession
from weave_airflow.sql.redacting import without_strings
from weave_airflow.sql.script import read_name, read_script
from weave_airflow.sql.statement import Name, Statement
from weave_airflow.validation.flaws import SentText, flaws_of

_PLACEHOLDER = re.compile(r"%%|%(?:\(\w+\))?s")
_SPACES = re.compile(r"""('[^']*'|"[^"]*")|\s{2,}|[^\S ]""")
_NO_DIALECT = "it names no connection that Weave can see, so its dialect is not known"
_SECRET = "it uses a secret outside a string, and Weave does not put secrets in SQL"


@dataclass(frozen=True, slots=True)
class SourcedStatement:
    """A statement, and where it came from. A table that an argument names has no source."""

    statement: Statement
    source: SqlText | None = None
    # Values were left out or blank, so only a missing name is sure to be the SQL's own fault.
    approximate: bool = False
    # A mapped instance's own.
    params: Mapping[str, Any] | None = None


@dataclass(frozen=True, slots=True)
class ReadScript:
    link: Link
    database: Database
    parts: tuple[SourcedStatement | SqlError | Unverified, ...]
    allocation: ReadAllocation | None = None
    # Why its database or dialect is not known.
    lost: Unverified | None = None
    params: Mapping[str, Any] | None = None
    # Why it fails as it is sent. Its statements are still followed.
    flaws: tuple[SqlError, ...] = ()

    def session(self) -> SqlSession:
        return SqlSession(self.database, self.link.exists)


class Analyser:
    def __init__(self, warehouses: Warehouses) -> None:
        self.warehouses = warehouses
        self.parses: defaultdict[str, Parses] = defaultdict(Parses)
        self._renderer = Renderer()
        self._another_day = Renderer(ANOTHER_DATE)
        self._scripts: dict[tuple[str, str], tuple[ReadScript, ...]] = {}

    def analyse(self, dag: Dag) -> Dag:
        return replace(dag, tasks=tuple(replace(task, analysis=self._analyse(dag, task)) for task in dag.tasks))

    def scripts(self, dag: Dag, task: Task) -> tuple[ReadScript, ...]:
        key = (dag.dag_id, task.task_id)
        if key not in self._scripts:
            self._scripts[key] = tuple(self._read(dag, task, script) for script in task.definition.scripts)
        return self._scripts[key]

    def dated_words(self, dag: Dag, task: Task, said: SourcedStatement) -> set[str]:
        """The words of a statement that a run on another day would not send."""
        if said.source is None or not said.source.templated:
            return set()
        params = None if said.params is None else {**task.params, **said.params}
        other = self._another_day.render(
            said.source.text, dag.dag_id, task.task_id, params, task.definition.includes, dateless=dag.dateless
        )
        return words(said.statement.text) - words(other.text if isinstance(other, Rendered) else said.source.text)

    def _analyse(self, dag: Dag, task: Task) -> TaskAnalysis:
        ledger, sent, known, volatile = Ledger(), list[str](), True, False
        for script in self.scripts(dag, task):
            session = script.session()
            sent += [script.database.server, script.database.catalog, *script.database.search_path]
            for part in script.parts:
                if isinstance(part, SourcedStatement):
                    ledger.add(part.statement, session)
                    sent.append(_SPACES.sub(_one_space, part.statement.text) or repr(part.statement))
                    volatile |= part.statement.volatile
                else:
                    ledger.cannot_follow(part.reason if isinstance(part, Unverified) else "its SQL cannot be rendered")
                    known = False
        tables = ledger.close(task.definition)
        references = tuple(self._reference(dag, task, reference) for reference in task.definition.references)
        if references:
            known = all(reference.dag_id and reference.request for reference in references)
            sent = [repr(references)]
        does_work = bool(
            sent and (tables.incomplete_reason or tables.reads or tables.changes)
        ) and HIDDEN not in "".join(sent)
        return TaskAnalysis(
            tables, references, stable_id(*sent) if known and does_work else None, volatile, ledger.views()
        )

    def _render(self, dag: Dag, task: Task, text: str, params: Mapping[str, Any] | None) -> Rendered | Unrendered:
        merged = None if params is None else {**task.params, **params}
        terms = {"dateless": dag.dateless, "forgiving": task.definition.forgiving}
        return self._renderer.render(text, dag.dag_id, task.task_id, merged, task.definition.includes, **terms)

    def _name(self, dag: Dag, task: Task, text: str | None, params: Mapping[str, Any] | None) -> str | None:
        rendered = self._render(dag, task, text, params) if text else None
        return rendered.text if isinstance(rendered, Rendered) and HIDDEN not in rendered.text else None

    def _reference(self, dag: Dag, task: Task, reference: Reference) -> Reference:
        def name(text: str | None) -> str | None:
            return self._name(dag, task, text, {}) or None

        group = name(reference.group_id)
        unknown = (None,) if reference.group_id and not group else ()
        tasks = (*map(name, reference.task_ids), *unknown)
        return Reference(reference.triggers, name(reference.dag_id), tasks, group, name(reference.request) or "")

    def _read(self, dag: Dag, task: Task, script: Script) -> ReadScript:
        given = (script.conn_id, script.database, script.search_path)
        conn_id, name, path = found = [self._name(dag, task, text, script.params) for text in given]
        link = self.warehouses.link(conn_id, name, script.dialect)
        database = link.database
        if path:
            database = replace(database, search_path=parse_search_path(path), path_assumed=False)
        lost = None
        if any(text and not rendered for text, rendered in zip(given, found, strict=True)):
            lost = Unverified("its connection or database is known only at run time")
        elif database.dialect is None:
            lost = Unverified(f'the dialect of its connection "{conn_id}" is not known' if conn_id else _NO_DIALECT)
        parts: list[SourcedStatement | SqlError | Unverified] = []
        allocation = None
        if script.allocation:
            render = partial(self._render, dag, task, params=script.params)
            allocation = render_allocation(script.allocation, database.dialect or "", render)
            parts += [] if lost else _filters_reads(script.allocation, allocation, str(database.dialect))
        texts: list[SentText] = []
        for step in script.steps:
            parts += self._parts(dag, task, script, step, lost or str(database.dialect), texts)
        said = tuple(parts) or (Unverified("its SQL holds no statement"),)
        return ReadScript(
            link, database, said, allocation, lost, script.params, flaws_of(texts, script, task.definition, link)
        )

    def _parts(
        self,
        dag: Dag,
        task: Task,
        script: Script,
        step: SqlText | NoSql | NamedTable,
        dialect: str | Unverified,
        texts: list[SentText],
    ) -> Iterator[SourcedStatement | SqlError | Unverified]:
        """It adds to `texts` what the step would send."""
        if task.definition.rewriter and not isinstance(step, NamedTable):
            yield Unverified(f"its {task.definition.rewriter} changes what it sends as it runs")
            return
        if isinstance(step, NoSql):
            yield SqlError(ErrorKind.SOURCE, step.reason) if step.broken else Unverified(step.reason)
            return
        if isinstance(step, NamedTable):
            text = self._name(dag, task, step.name, script.params)
            name = (_own_name if step.own else read_name)(text, dialect) if text and isinstance(dialect, str) else None
            unknown = (
                dialect
                if isinstance(dialect, Unverified)
                else Unverified("one of its tables is known only at run time")
            )
            yield SourcedStatement(declared(step.use, name, creates=step.own)) if name else unknown
            return
        text = step.text.replace("\r\n", "\n")
        rendered = self._render(dag, task, text, script.params) if step.templated else Rendered(text)
        if isinstance(rendered, Unrendered):
            fault = SqlError(
                ErrorKind.SOURCE, rendered.reason, file=step.file, line=rendered.line if step.file else None
            )
            yield fault if rendered.broken else Unverified(rendered.reason)
        elif step.or_number and _is_number(rendered.text):
            return
        elif isinstance(dialect, Unverified):
            texts.append(SentText(step, rendered, ()))
            yield dialect
        elif task.definition.in_house and re.search(
            r"\{|%\(?\w|\$\{?[A-Za-z]\w*\b(?!\$)", without_strings(rendered.text, dialect)
        ):
            yield Unverified("its SQL has placeholders, which its in-house operator fills in as it runs")
        else:
            text = rendered.text.replace(slips.MARK, "")
            if script.has_parameters and dialect != "sqlite":
                text = _PLACEHOLDER.sub(lambda found: "%" if found[0] == "%%" else "NULL", text)
            statements = self.parses[dag.dag_id].script(text, dialect)
            written = read_script(rendered.text, dialect) if script.has_parameters and script.sending else statements
            texts.append(SentText(step, rendered, written))
            if rendered.has_blanks and not statements:
                yield Unverified("some of its SQL comes from a param that is empty until it runs")
            for statement in statements:
                hidden = HIDDEN in statement.text.lower()
                if hidden and HIDDEN in without_strings(statement.text, dialect).lower():
                    yield Unverified(_SECRET)
                else:
                    yield SourcedStatement(
                        statement, step, script.has_parameters or rendered.has_blanks or hidden, script.params
                    )


def _filters_reads(saved: Allocation, read: ReadAllocation, dialect: str) -> Iterator[SourcedStatement | Unverified]:
    """A filter may look into other tables."""
    for side in (Side.SOURCE, Side.DRIVER):
        argument, query = f"{side}_filter", read.filters.get(side)
        if argument in saved.unknown:
            yield Unverified(f"its {argument} {saved.unknown[argument]}")
        elif words(query.text.removeprefix("SELECT") if query else saved.filters.get(side, "")) & {"select", "table"}:
            yield (
                SourcedStatement(read_script(query.text, dialect)[0])
                if query
                else Unverified(f"its {argument} could not be read")
            )


def _is_number(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return False
    return True


def _own_name(text: str, dialect: str) -> Name | None:
    try:
        return read_name(parse_table(text, dialect).sql, dialect)
    except ValueError:
        return None


def words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.lower()))


def _one_space(found: re.Match[str]) -> str:
    return found[1] or " "


def index_entries(dags: Iterable[Dag]) -> dict[str, IndexedDag]:
    """Of DAGs that have been studied."""
    entries = {}
    for dag in dags:
        tables = {} if dag.stale else {task.task_id: task.analysis.tables for task in dag.tasks}
        entries[dag.dag_id] = IndexedDag(
            frozenset(dag.task_ids),
            frozenset(group.group_id for group in dag.groups),
            not (dag.stale or dag.unreadable),
            frozenset(table.key for its in tables.values() for table in its.writes),
            frozenset(table.key for its in tables.values() for table in its.drops | its.renames_away),
            {table.key: task_id for task_id, its in sorted(tables.items()) for table in its.makes},
            frozenset(name for its in tables.values() for name in its.objects),
        )
    return entries

"""Puts each task's statements to its database, standing in for the tables that will exist by the time it runs."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from weave_airflow.analysis.graph import Graph
from weave_airflow.analysis.names import CREATES, TEMPORARY, Session
from weave_airflow.analysis.sql.commands import changes_grammar
from weave_airflow.analysis.sql.probes import Column, probes_of
from weave_airflow.analysis.sql.quoting import clause_at, excerpt, scrubbed
from weave_airflow.analysis.sql.script import read_script
from weave_airflow.analysis.sql.statement import Action, Effect, Name, Statement
from weave_airflow.model.definition import SqlText
from weave_airflow.model.snapshot import Dag, Task
from weave_airflow.model.study import Doubt, Fault, Objection
from weave_airflow.model.tables import Index, Table
from weave_airflow.services.reading import Reading, Said, words
from weave_airflow.warehouse.adapter import Refusal
from weave_airflow.warehouse.link import DoubtError, Link

Shape = tuple[Column, ...]
# A stand-in has no key and no hidden columns, and the parser's spelling is not the user's.
_SURE_OF_PROBES = (Objection.COLUMN, Objection.TABLE, Objection.OBJECT)
_HIDDEN_COLUMNS = {"ctid", "oid", "xmin", "xmax", "tableoid", "rowid", "_rowid_"}
_MOST_DEPTH = 40


class Future(Enum):
    """What else a table may be by the time that a statement runs, besides a known shape."""

    AS_IT_IS = auto()
    UNKNOWN = auto()


@dataclass
class Result:
    said: list[Fault | Doubt] = field(default_factory=list)
    # What the task leaves of the tables that it shapes.
    shapes: dict[Table, Shape | Future] = field(default_factory=dict)


class Compiler:
    """`fetch` gives another DAG, studied, for the tables that its tasks make."""

    def __init__(self, reading: Reading, index: Index, fetch: Callable[[str], Dag | None]) -> None:
        self.reading = reading
        self.index = index
        self._fetch = fetch
        self._results: dict[tuple[str, str], Result] = {}
        self._graphs: dict[str, tuple[Graph, dict[Table, list[str]]]] = {}
        self._depth = 0

    def compile(self, dag: Dag) -> Dag:
        # Upstream first, so that a long chain of stand-ins needs no deep recursion.
        for task_id in self._graph(dag)[0].order:
            self._result(dag, task_id)
        said = {task_id: tuple(dict.fromkeys(self._result(dag, task_id).said)) for task_id in dag.task_ids}
        tasks = (replace(task, study=replace(task.study, compiled=said[task.task_id])) for task in dag.tasks)
        return replace(dag, tasks=tuple(tasks))

    def left_upstream(self, dag: Dag, task: Task, table: Table) -> Shape | Future | None:
        graph, shapers = self._graph(dag)
        earlier = [task_id for task_id in shapers.get(table, ()) if graph.precedes(task_id, task.task_id)]
        if not all(graph.precedes(task_id, earlier[-1]) for task_id in earlier[:-1]):
            return Future.UNKNOWN  # each of those that run side by side knows only its own change
        return self._result(dag, earlier[-1]).shapes.get(table, Future.UNKNOWN) if earlier else None

    def made_elsewhere(self, table: Table) -> Shape | Future | None:
        if maker := self.index.maker(table):
            dag = self._fetch(maker[0])
            if dag is None or maker[1] not in dag.task_ids:
                return Future.UNKNOWN
            return self._result(dag, maker[1]).shapes.get(table, Future.UNKNOWN)
        return Future.UNKNOWN if self.index.comes_and_goes(table) else None

    def unfollowed_upstream(self, dag: Dag, task: Task, table: Table | None) -> str | None:
        """An earlier task that may create a table in a way that Weave does not see."""
        graph = self._graph(dag)[0]
        for task_id in reversed(graph.ancestors(task.task_id)):
            earlier = graph.tasks[task_id]
            if earlier.study.tables.gap or (not earlier.work.has_sql and table in earlier.study.tables.writes):
                return task_id
        return None

    def reshaping_upstream(self, dag: Dag, task: Task, names: set[str]) -> str | None:
        """An earlier task whose SQL is not followed, and may alter a table or column of one of these names."""
        graph = self._graph(dag)[0]
        for task_id in reversed(graph.ancestors(task.task_id)):
            earlier = graph.tasks[task_id]
            for script in self.reading.scripts(dag, earlier) if earlier.study.tables.gap else ():
                texts = [p.statement.text for p in script.parts if isinstance(p, Said) and p.statement.opaque]
                if not all(isinstance(part, Said) for part in script.parts):
                    texts += [s.text for each in earlier.work.scripts for s in each.steps if isinstance(s, SqlText)]
                if any(said & names and said & {"alter", "create"} for said in map(words, texts)):
                    return task_id
        return None

    def _graph(self, dag: Dag) -> tuple[Graph, dict[Table, list[str]]]:
        if dag.dag_id not in self._graphs:
            graph = Graph(dag.tasks)
            shapers: dict[Table, list[str]] = {}
            for task_id in graph.order:
                for table in graph.tasks[task_id].study.tables.shapes:
                    shapers.setdefault(table, []).append(task_id)
            self._graphs[dag.dag_id] = graph, shapers
        return self._graphs[dag.dag_id]

    def _result(self, dag: Dag, task_id: str) -> Result:
        key = (dag.dag_id, task_id)
        if key not in self._results:
            if self._depth >= _MOST_DEPTH:
                return Result()
            # Whatever asks for this task's tables while it is being compiled finds them unknown.
            self._results[key] = Result()
            self._depth += 1
            try:
                self._results[key] = _TaskCompiler(self, dag, self._graph(dag)[0].tasks[task_id]).run()
            except Exception as error:  # noqa: BLE001
                self._results[key] = Result([Doubt(f"the check crashed ({type(error).__name__})", interrupted=True)])
            self._depth -= 1
        return self._results[key]


class _TaskCompiler:
    def __init__(self, compiler: Compiler, dag: Dag, task: Task) -> None:
        self._compiler, self._dag, self._task = compiler, dag, task
        self._result = Result()
        self._link: Link
        self._session: Session
        self._dialect = ""
        # An earlier statement did something that Weave could not follow.
        self._blind = False
        self._other_grammar = False

    def run(self) -> Result:
        for script in self._compiler.reading.scripts(self._dag, self._task):
            self._link, self._session = script.link, script.session()
            self._dialect, self._blind = script.database.dialect or "", False
            number, self._other_grammar = 0, False
            for part in script.parts:
                if not isinstance(part, Said):
                    self._result.said.append(part)
                    self._blind = True
                elif part.source:
                    number += 1
                    self._statement(part, number)
        return self._result

    def _statement(self, said: Said, number: int) -> None:
        statement, made = said.statement, None
        try:
            if isinstance(self._link.asker, Doubt) and statement.whole:
                raise DoubtError(self._link.asker)
            self._judge(statement, said)
            made = self._shape_made(statement)
        except DoubtError as error:
            self._result.said.append(error.doubt)
        except _RefusedError as error:
            self._result.said.append(self._verdict(error, said, number))
        before = [self._shape_now(effect) for effect in statement.effects]
        for effect, old, (table, renamed) in zip(statement.effects, before, self._session.step(statement), strict=True):
            if renamed:
                self._result.shapes[renamed] = old or Future.UNKNOWN
            elif effect.action is Action.DROP:
                self._result.shapes[table] = Future.UNKNOWN
            elif effect.action is Action.ALTER:
                self._result.shapes[table] = _altered(old, statement, self._dialect) if old else Future.UNKNOWN
            elif effect.action in CREATES:
                self._result.shapes[table] = old or made or Future.UNKNOWN
        self._blind |= statement.gap is not None
        self._other_grammar |= changes_grammar(statement)

    def _shape_now(self, effect: Effect) -> Shape | None:
        """The columns of a table that a statement alters, renames, or creates only if it is missing."""
        if effect.action not in (Action.ALTER, Action.RENAME) and not (effect.action in CREATES and effect.conditional):
            return None
        try:
            table = self._session.resolve(effect.table)
            future = self._future(effect.table, made_elsewhere=effect.action not in CREATES)
            if future is Future.AS_IT_IS:
                return None if effect.temporary else self._link.columns_of(table)
        except DoubtError:
            return None
        return None if isinstance(future, Future) else future

    def _future(self, name: Name, *, made_elsewhere: bool = True) -> Shape | Future:
        table = self._session.resolve(name)
        future = self._result.shapes.get(table) or self._compiler.left_upstream(self._dag, self._task, table)
        if table.schema == TEMPORARY:
            return future or Future.UNKNOWN
        real = self._link.columns_of(table)
        if future is None and real is None and made_elsewhere:
            futures = (self._compiler.made_elsewhere(candidate) for candidate in self._session.candidates(name))
            future = next((each for each in futures if each), None)
        return Future.AS_IT_IS if future is None or future == real else future

    def _judge(self, statement: Statement, said: Said) -> None:
        """Returns only if the statement is clean."""
        if not statement.whole:
            raise DoubtError(Doubt(str(statement.gap)))
        refusal = self._link.prepare(statement.text, self._session.database.search_path)
        # The same code stands for a few faults of meaning, which a table's new columns may mend.
        if refusal and refusal.objection is Objection.SYNTAX and "INSERT has more" not in refusal.message:
            raise _RefusedError(refusal, statement.text)
        if statement.opaque:
            raise DoubtError(Doubt(statement.gap or "no database checks a routine's body before it runs"))
        needed = [
            effect.table for effect in statement.effects if effect.action not in CREATES and not effect.conditional
        ]
        changed = any(self._future(name) is not Future.AS_IT_IS for name in (*statement.reads, *needed))
        is_plain = all(effect.action in (Action.WRITE, Action.DELETE_SOME) for effect in statement.effects)
        # Preparing anything else checks little more than its syntax.
        is_prepared_whole = is_plain and statement.text[:4].upper() != "COPY"
        looked_at_in_parts = (Objection.READ_ONLY,) if is_prepared_whole else (Objection.READ_ONLY, Objection.TABLE)
        if refusal and not changed and refusal.objection not in looked_at_in_parts:
            raise _RefusedError(refusal, statement.text)
        if (changed or refusal or not is_prepared_whole) and (statement.reads or statement.effects):
            self._judge_in_parts(statement, needed)

    def _judge_in_parts(self, statement: Statement, needed: list[Name]) -> None:
        for name in dict.fromkeys(needed):
            parts = (self._link.quoted(part) for part in (name.catalog, name.schema, name.name) if part)
            self._probe(f"SELECT 1 FROM {'.'.join(parts)}", in_target=True)
        if all(effect.action in (Action.DROP, Action.RENAME) for effect in statement.effects) and not statement.reads:
            return
        probes = probes_of(statement.text, self._dialect)
        for query in filter(None, (probes.target, probes.source, *probes.others)):
            self._probe(query, is_users=query is probes.source)
        if probes.target and (target := self._columns(probes.target)):
            source = self._columns(probes.source) if probes.source else None
            for width in probes.widths or ([len(source)] if source else []):
                if width > len(target) or (width < len(target) and probes.listed):
                    refusal = Refusal(Objection.MEANING, f"it inserts {width} values into {len(target)} columns")
                    raise _RefusedError(refusal, statement.text)
        if not probes.covers_statement:
            raise DoubtError(Doubt("one of its statements cannot be prepared until its tables exist"))

    def _probe(self, query: str, *, is_users: bool = False, in_target: bool = False) -> None:
        text, unknown = self._with_stand_ins(query)
        refusal = self._link.prepare(text, self._session.database.search_path)
        if refusal is None:
            return
        if unknown and not (in_target and refusal.objection is not Objection.TABLE):
            raise DoubtError(Doubt(f'Weave could not work out what the table "{unknown}" will be when it runs'))
        is_exact = is_users and text == query and refusal.objection is not Objection.SYNTAX
        sure = _SURE_OF_PROBES if is_users else (Objection.COLUMN, Objection.TABLE)
        if not is_exact and (refusal.objection not in sure or (refusal.name or "").lower() in _HIDDEN_COLUMNS):
            refusal = replace(refusal, objection=Objection.UNSURE)
        raise _RefusedError(refusal if is_users else replace(refusal, position=None), text)

    def _with_stand_ins(self, query: str) -> tuple[str, str | None]:
        """The query with a row of typed NULLs for each table that will differ, and a table that cannot be foreseen."""
        unknown = None
        names = [name for statement in read_script(query, self._dialect) for name in statement.reads]
        if not names and read_script(query, self._dialect)[0].opaque:
            raise DoubtError(Doubt("Weave's SQL parser could not read one of its statements"))
        for name in sorted(names, key=lambda name: name.span or (0, 0), reverse=True):
            future = self._future(name)
            if future is Future.UNKNOWN or (future is not Future.AS_IT_IS and name.span is None):
                unknown = name.name
            elif not isinstance(future, Future) and name.span:
                alias = "" if name.aliased else f" AS {self._link.quoted(name.name)}"
                before = re.sub(r"(?i)\bTABLE\s+$", "SELECT * FROM ", query[: name.span[0]])
                before = re.sub(r"(?i)\bONLY\s+$", "", before)
                query = f"{before}({self._row_of(future)}){alias}{query[name.span[1] :]}"
        return query, unknown

    def _row_of(self, shape: Shape) -> str:
        typed = self._dialect == "postgres"
        values = (f"CAST(NULL AS {column.type})" if typed and column.type else "NULL" for column in shape)
        return "SELECT " + ", ".join(f"{v} AS {self._link.quoted(c.name)}" for v, c in zip(values, shape, strict=True))

    def _columns(self, query: str) -> Shape | None:
        return self._link.columns(self._with_stand_ins(query)[0], self._session.database.search_path)

    def _shape_made(self, statement: Statement) -> Shape | None:
        if not any(effect.action in CREATES for effect in statement.effects):
            return None
        probes = probes_of(statement.text, self._dialect)
        if not probes.covers_table:
            return None
        if not probes.source:
            return self._link.columns(self._row_of(probes.columns), self._session.database.search_path)
        shape = self._columns(probes.source)
        if shape and probes.columns:
            if self._dialect == "mysql":
                return None  # there the two lists of columns are merged
            shape = (
                *(replace(c, name=n.name) for c, n in zip(shape, probes.columns, strict=False)),
                *shape[len(probes.columns) :],
            )
        return shape

    def _verdict(self, error: _RefusedError, said: Said, number: int) -> Fault | Doubt:
        refusal, statement = error.refusal, said.statement
        assert said.source is not None
        message = scrubbed(refusal.message, statement.text, self._dialect)
        if why := next(self._excuses(refusal, said), None):
            return Doubt(f"its database refused statement {number} ({message}), but {why}")
        clause = clause_at(error.sql, refusal.position) if refusal.position is not None else None
        line = statement.line
        if refusal.position is not None and error.sql == statement.text:
            line += error.sql.count("\n", 0, refusal.position)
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
        if objection is Objection.SYNTAX:
            return
        if self._blind:
            yield "an earlier statement that Weave cannot follow may change that"
        mentioned, objects = words(refusal.message), self._compiler.index.objects
        named = (*said.statement.reads, *(effect.table for effect in said.statement.effects))
        if objection is not Objection.MEANING and mentioned & self._compiler.reading.dated_words(
            self._dag, self._task, said
        ):
            yield "that name may depend on the run's date"
        if objection is Objection.OBJECT and ("*" in objects or objects & mentioned):
            yield "a task may create what it lacks"
        if objection is Objection.TABLE and (name.lower() in objects or name.startswith("sqlite_")):
            yield "a task may create what it lacks"
        if objection in (Objection.COLUMN, Objection.MEANING):
            names = words(" ".join([name, *(each.name for each in named)]))
            if task_id := self._compiler.reshaping_upstream(self._dag, self._task, names):
                yield f'"{task_id}", which runs earlier, may change its tables'
        if objection in (Objection.TABLE, Objection.OBJECT):
            table = next((self._session.resolve(n) for n in named if n.name.lower() == name.lower()), None)
            # Such as a sequence, or a table that a function is given as a string.
            if objection is Objection.TABLE and table is None and words(name) <= words(said.statement.text):
                yield "it names that table where Weave cannot stand in for it"
            if task_id := self._compiler.unfollowed_upstream(self._dag, self._task, table):
                yield f'"{task_id}", which runs earlier, may create what it lacks'
            if self._compiler.index.gap:
                yield f"another DAG may create what it lacks, and {self._compiler.index.gap}"


class _RefusedError(Exception):
    def __init__(self, refusal: Refusal, sql: str) -> None:
        self.refusal, self.sql = refusal, sql


def _altered(shape: Shape, statement: Statement, dialect: str) -> Shape:
    def key(name: str) -> str:
        return name if dialect == "postgres" else name.lower()

    columns = list(shape)
    for old, new in probes_of(statement.text, dialect).changes:
        if new is None:
            columns = [column for column in columns if key(column.name) != key(str(old))]
        elif old is not None:
            columns = [Column(new.name, new.type or c.type) if key(c.name) == key(old) else c for c in columns]
        elif all(key(column.name) != key(new.name) for column in columns):
            columns.append(new)
    return tuple(columns)

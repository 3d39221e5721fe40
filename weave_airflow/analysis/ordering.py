"""Finds tasks that can run before the table they read is written, and the fewest dependencies that mend it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from graphlib import CycleError

from weave_airflow.analysis.graph import Graph
from weave_airflow.model.snapshot import Dag, Task
from weave_airflow.model.tables import Index, Table
from weave_airflow.model.wording import count


@dataclass(frozen=True, slots=True, order=True)
class Pair:
    writer: str
    reader: str
    table: Table
    ticked: bool = False

    def was_observed(self, dag: Dag) -> bool:
        """Whether one of its tasks was only seen to use the table, in a run."""
        seen = {task.task_id: task.observed for task in dag.tasks if task.observed and task.study.tables.gap}
        writer, reader = seen.get(self.writer), seen.get(self.reader)
        return bool((writer and self.table in writer.writes) or (reader and self.table in reader.reads))


@dataclass(frozen=True, slots=True)
class Ordering:
    missing: tuple[Pair, ...]
    reversed: tuple[Pair, ...]
    # Why the DAG is not fully checked.
    gaps: tuple[str, ...]


def find_order(dag: Dag, index: Index) -> Ordering:
    if len(dag.tasks) < 2:
        return Ordering((), (), ())
    try:
        graph = Graph(dag.tasks)
    except CycleError:
        return Ordering((), (), ("its dependencies form a loop",))
    gaps = [*_unfollowed(dag), *_shared_names(dag, graph)]
    unordered: dict[tuple[str, str], Table] = {}
    backwards = []
    for pair in sorted(_pairs(dag, index)):
        if graph.precedes(pair.reader, pair.writer):
            reader, writer = (graph.tasks[task_id].study.tables for task_id in (pair.reader, pair.writer))
            # A query that compares the new rows with the old is a guard, and belongs before the write.
            if not reader.changes and reader.reads & writer.reads - {pair.table}:
                continue
            if _feeds(pair.reader, pair.writer, graph):
                gaps.append(f'"{pair.reader}" and "{pair.writer}" would each have to wait for the other')
            else:
                backwards.append(pair)
        elif graph.precedes(pair.writer, pair.reader):
            continue
        elif graph.on_different_branches(pair.writer, pair.reader):
            gaps.append(f'"{pair.writer}" and "{pair.reader}" share a table but are on different branches')
        else:
            unordered.setdefault((pair.writer, pair.reader), pair.table)

    if circular := _circular(dag, list(unordered)):
        gaps.append(f'"{circular[0][0]}" and "{circular[0][1]}" would each have to wait for the other')
    edges = [edge for edge in unordered if edge not in circular]
    mended = Graph(dag.tasks, edges) if edges else graph
    sure = not gaps and index.gap is None
    missing = tuple(
        Pair(w, r, unordered[w, r], sure and _is_plain(graph.tasks[w]) and _is_plain(graph.tasks[r]))
        for w, r in edges
        if not mended.is_implied(w, r)
    )
    return Ordering(missing, tuple(backwards), tuple(gaps))


def _pairs(dag: Dag, index: Index) -> Iterator[Pair]:
    """Each reader with the writer of its table, where the table has one writer anywhere and nothing here clears it."""
    writers: dict[Table, list[Task]] = defaultdict(list)
    cleared: set[Table] = set()
    for task in dag.tasks:
        cleared |= task.study.tables.clears | task.study.tables.drops
        for table in task.study.tables.writes:
            writers[table].append(task)
    for task in dag.tasks:
        tables = task.study.tables
        # A sensor waits for its rows by itself.
        for table in () if task.is_sensor else tables.reads - cleared:
            if len(writers[table]) != 1 or index.is_written_outside(table, dag.dag_id):
                continue
            [writer] = writers[table]
            # Defining a view or an empty copy needs the table to exist, and not its rows.
            needs_writer = tables.writes or not tables.makes or table in writer.study.tables.makes
            if writer is not task and needs_writer:
                yield Pair(writer.task_id, task.task_id, table)


def _feeds(first: str, last: str, graph: Graph) -> bool:
    """Whether what one task writes reaches a later one, as when an incremental load stages what is new."""
    reached = set(graph.tasks[first].study.tables.writes)
    for task_id in graph.ancestors(last) if reached else ():
        tables = graph.tasks[task_id].study.tables
        if graph.precedes(first, task_id) and tables.reads & reached:
            reached |= tables.writes
    return bool(graph.tasks[last].study.tables.reads & reached)


def _unfollowed(dag: Dag) -> Iterator[str]:
    lost = sorted((task.task_id, gap) for task in dag.tasks if (gap := task.study.tables.gap))
    if len(lost) == 1:
        yield f'the tables of "{lost[0][0]}" cannot be followed: {lost[0][1]}'
    elif lost:
        yield f'the tables of {count(len(lost), "task")} cannot be followed, such as "{lost[0][0]}": {lost[0][1]}'


def _shared_names(dag: Dag, graph: Graph) -> Iterator[str]:
    """A name whose schema was assumed may mean a table that another task names in full."""
    written: dict[tuple[str, str], list[tuple[str, Table]]] = defaultdict(list)
    for task in dag.tasks:
        for table in task.study.tables.writes:
            written[table.server, table.name].append((task.task_id, table))
    names = {
        table.name
        for task in dag.tasks
        for table in task.study.tables.reads
        for writer, other in written.get((table.server, table.name), ())
        if other != table and (table.assumed or other.assumed) and writer != task.task_id
        if table.catalog == other.catalog or not (table.catalog and other.catalog)
        if not graph.precedes(writer, task.task_id)
    }
    for name in sorted(names):
        yield f'several tables may be called "{name}", and the search path is not known'


def _circular(dag: Dag, edges: list[tuple[str, str]]) -> list[tuple[str, str]]:
    """The new edges that would be part of a cycle. None of them is more right than the others."""
    if not edges:
        return []
    try:
        Graph(dag.tasks, edges)
    except CycleError:
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        place = {task.task_id: number for number, task in enumerate(dag.tasks)}
        every = [*edges, *((task.task_id, after) for task in dag.tasks for after in task.downstream)]
        ends = ([place[before] for before, _ in every], [place[after] for _, after in every])
        _, component = connected_components(coo_array(([1] * len(every), ends), (len(place),) * 2), connection="strong")
        return [(before, after) for before, after in edges if component[place[before]] == component[place[after]]]
    return []


def _is_plain(task: Task) -> bool:
    """It reads one table and replaces its target, and waits for its upstream tasks in the usual way."""
    tables = task.study.tables
    return (
        len(tables.reads) == 1
        and len(tables.replaces) == 1
        and not tables.appends
        and not tables.reads & tables.replaces
        and task.trigger_rule == "all_success"
    )

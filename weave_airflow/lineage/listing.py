"""Every table that some task is known to use."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache

from weave_airflow.model.snapshot import Dag
from weave_airflow.model.tables import Table


@dataclass
class Uses:
    # By DAG and task.
    writers: set[tuple[str, str]] = field(default_factory=set)
    readers: set[tuple[str, str]] = field(default_factory=set)
    upstream: set[Table] = field(default_factory=set)


def list_tables(analysed: Iterable[Dag], names_of: Callable[[Table], Sequence[Table]]) -> dict[Table, Uses]:
    """`names_of` gives a table under each name of its server. It is listed under the first of them."""
    one = cache(lambda table: names_of(table)[0])
    found: dict[Table, Uses] = defaultdict(Uses)
    for dag in analysed:
        for task in () if dag.stale else dag.tasks:
            tables, who = task.analysis.tables, (dag.dag_id, task.task_id)
            made = tables.makes | (task.observed.makes if task.observed else frozenset())
            for table in tables.writes | tables.clears | tables.views | made:
                found[one(table)].writers.add(who)
            for table in tables.reads - tables.drops | {source for _, source in tables.sources}:
                found[one(table)].readers.add(who)
            for table, source in tables.sources:
                found[one(table)].upstream.add(one(source))
    return dict(found)

"""A dependency to add."""

from __future__ import annotations

from dataclasses import dataclass

from weave_airflow.analysis.graph import Graph


@dataclass(frozen=True, slots=True)
class Edge:
    dag_id: str
    upstream: str
    downstream: str

    @property
    def to_paste(self) -> str:
        return f'dag.get_task("{self.upstream}") >> dag.get_task("{self.downstream}")'


@dataclass(frozen=True, slots=True)
class Suggestion:
    edge: Edge
    table: str
    ticked: bool


def is_missing(edge: Edge, graph: Graph) -> bool:
    """Whether both tasks are there, and neither waits for the other."""
    ends = (edge.upstream, edge.downstream)
    return all(end in graph.tasks for end in ends) and not (graph.precedes(*ends) or graph.precedes(*reversed(ends)))

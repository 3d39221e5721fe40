"""A dependency to add."""

from __future__ import annotations

from dataclasses import dataclass

from weave_airflow.model.finding import Finding
from weave_airflow.model.graph import Graph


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
    # Why it is not ticked. A finding from an earlier release does not say.
    unticked: str | None = None
    # What the reader calls the table, where it reads it through another.
    read_as: str | None = None

    @classmethod
    def of(cls, finding: Finding) -> Suggestion:
        evidence = finding.evidence
        edge = Edge(finding.dag_id, evidence["writer"], evidence["reader"])
        return cls(edge, evidence["table"], evidence["ticked"], evidence.get("unticked"), evidence.get("read_as"))


def is_missing(edge: Edge, graph: Graph) -> bool:
    """Whether both tasks are there, and neither waits for the other."""
    ends = (edge.upstream, edge.downstream)
    return all(end in graph.tasks for end in ends) and not (graph.precedes(*ends) or graph.precedes(*reversed(ends)))

"""The order rules' findings, as the dependencies that they are about."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from weave_airflow.checks.order import missing, reversed_
from weave_airflow.model.finding import Answer, Finding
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
        said = finding.details
        edge = Edge(finding.dag_id, said["writer"], said["reader"])
        return cls(edge, str(finding.about.table), said["ticked"], said.get("unticked"), said.get("read_as"))


@dataclass(frozen=True, slots=True)
class OrderFindings:
    # By the id of its finding.
    missing: Mapping[str, Suggestion]
    reversed: tuple[Suggestion, ...]
    unchecked: tuple[Finding, ...]

    @classmethod
    def among(cls, found: Iterable[Finding]) -> OrderFindings:
        ours = [each for each in found if each.rule in (missing.RULE.id, reversed_.RULE.id)]
        problems = [each for each in ours if each.answer is Answer.PROBLEM]
        return cls(
            {each.id: Suggestion.of(each) for each in problems if each.rule == missing.RULE.id},
            tuple(Suggestion.of(each) for each in problems if each.rule == reversed_.RULE.id),
            tuple(each for each in ours if each.answer is Answer.UNCHECKED),
        )


def is_missing(edge: Edge, graph: Graph) -> bool:
    """Whether both tasks are there, and neither waits for the other."""
    ends = (edge.upstream, edge.downstream)
    return all(end in graph.tasks for end in ends) and not (graph.precedes(*ends) or graph.precedes(*reversed(ends)))

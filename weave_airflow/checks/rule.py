"""What a rule and a family of rules are."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from weave_airflow.model.snapshot import Context, Dag, Task
from weave_airflow.model.verdict import Verdict


@dataclass(frozen=True, kw_only=True)
class Rule:
    id: str
    title: str
    # These three are the rule's page in docs/rules.md.
    checks: str
    leaves_out: str
    advice: str


@dataclass(frozen=True, kw_only=True)
class DagRule(Rule):
    judge: Callable[[Dag, Context], Verdict]
    applies: Callable[[Dag], bool] = lambda dag: not dag.is_file


@dataclass(frozen=True, kw_only=True)
class TaskRule(Rule):
    judge: Callable[[Task, Dag, Context], Verdict]
    applies: Callable[[Task], bool]


@dataclass(frozen=True)
class Family:
    name: str
    # What the family looks at, as it reads in "Weave's scan of ...".
    topic: str
    rules: tuple[DagRule | TaskRule, ...]

    @property
    def judges_tasks(self) -> bool:
        return any(isinstance(rule, TaskRule) for rule in self.rules)

"""A report, before it is put into words."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import datetime

from weave_airflow.findings.report.coverage import Gap
from weave_airflow.model.finding import Answer, Finding, Tier


@dataclass(frozen=True, slots=True)
class Tally:
    """Each field's name is its key in the public JSON."""

    checked: int = 0
    unchecked: int = 0
    no_rule: int = 0
    # Those with no rule that were watched as they ran, and wrote no table.
    wrote_nothing: int = 0
    # Those checked whose SQL Weave judged by names alone.
    by_names: int = 0

    @property
    def total(self) -> int:
        return self.checked + self.unchecked + self.no_rule

    def __add__(self, other: Tally) -> Tally:
        return Tally(
            self.checked + other.checked,
            self.unchecked + other.unchecked,
            self.no_rule + other.no_rule,
            self.wrote_nothing + other.wrote_nothing,
            self.by_names + other.by_names,
        )

    def __mul__(self, times: int) -> Tally:
        return Tally(*(times * getattr(self, each.name) for each in fields(self)))


@dataclass(frozen=True, slots=True)
class Report:
    project: str
    generated_at: datetime
    # When the oldest verdict in the report was reached.
    scanned_at: datetime | None
    dags: Tally
    tasks: Tally
    # All of them, also those that are folded or read and so not listed.
    problems: int
    findings: tuple[Finding, ...]
    notices: tuple[str, ...] = ()
    folded: int = 0
    # The ids that the reader has marked, when there is a reader.
    read: frozenset[str] | None = None
    is_digest: bool = False
    by_dag: Mapping[str, Tally] = field(default_factory=dict)
    # The revision or baseline file that a change was judged against, and the ids of the findings that it had too.
    base: str | None = None
    at_base: frozenset[str] = frozenset()
    # By id, the reasons for which problems are waived where they stand.
    waived: Mapping[str, str] = field(default_factory=dict)
    gaps: tuple[Gap, ...] = ()
    # The DAGs that are only counted, each with the one that it is counted as.
    stand_ins: Mapping[str, str] = field(default_factory=dict)

    @property
    def new_problems(self) -> list[Finding]:
        """Those that fail a check."""
        let_pass = self.at_base.union(self.waived)
        return [f for f in self.findings if f.answer is Answer.PROBLEM and f.id not in let_pass]

    def with_those_alike(self, by_dag: Counter[str]) -> Counter[str]:
        """Given a number for the DAGs that were read, it adds that of those which are only counted."""
        return by_dag + Counter({dag_id: by_dag[first] for dag_id, first in self.stand_ins.items()})

    def folding_low_confidence(self) -> Report:
        kept = tuple(f for f in self.findings if f.tier is not Tier.LOW)
        return replace(self, findings=kept, folded=self.folded + len(self.findings) - len(kept))

    def read_by(self, marked: Collection[str]) -> Report:
        return replace(self, read=frozenset(finding.id for finding in self.findings if finding.id in marked))

    def as_digest(self) -> Report:
        unread = tuple(finding for finding in self.findings if finding.id not in (self.read or ()))
        return replace(self, findings=unread, is_digest=True)

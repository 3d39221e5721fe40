"""What a rule may say of a subject. Saying nothing is not among the choices."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields, replace
from enum import StrEnum
from operator import attrgetter
from typing import Annotated, Any

from pydantic import AliasChoices, Field


class Confidence(StrEnum):
    HIGH = "high"
    LOW = "low"


@dataclass(frozen=True, slots=True)
class About:
    """The evidence that the rest of Weave acts on. Each field's name is its key in the JSON."""

    run_id: str | None = None
    failed_tasks: tuple[str, ...] | None = None
    # A table's label; and its id, if the finding is about its rows.
    table: str | None = None
    table_id: str | None = None
    column: str | None = None
    # Its rows, or the size of its values, against what was expected.
    factor: float | None = None
    # Problems that share one are listed together.
    cause: str | None = None
    file: str | None = None
    line: int | None = None
    # It is about when another DAG wrote that table. Which DAG is never stored, since its reader may not see that one.
    input_id: str | None = None
    # These are worked out for each reader: a file's DAGs, and the (DAG, task)s that read what it is about, and that
    # write its input.
    dag_ids: tuple[str, ...] | None = None
    downstream: tuple[tuple[str, str], ...] | None = None
    upstream: tuple[tuple[str, str], ...] | None = None

    def as_evidence(self) -> dict[str, Any]:
        if (values := _VALUES(self)).count(None) == len(values):
            return {}
        evidence = {name: value for name, value in zip(_ABOUT, values, strict=True) if value is not None}
        for name in evidence.keys() & {"downstream", "upstream"}:
            evidence[name] = [{"dag_id": dag_id, "task_id": task_id} for dag_id, task_id in evidence[name]]
        return {name: list(value) if isinstance(value, tuple) else value for name, value in evidence.items()}

    @classmethod
    def split(cls, evidence: Mapping[str, Any]) -> tuple[About, dict[str, Any]]:
        """Parts stored evidence into this and the rest."""
        known = {name: value for name, value in evidence.items() if name in _ABOUT and value is not None}
        typed: dict[str, Any] = {name: tuple(v) if isinstance(v, list) else v for name, v in known.items()}
        return cls(**typed), {name: value for name, value in evidence.items() if name not in known}


_ABOUT = dict.fromkeys(each.name for each in fields(About))
_VALUES = attrgetter(*_ABOUT)


@dataclass(frozen=True, slots=True)
class Clean:
    pass


@dataclass(frozen=True, slots=True)
class Problem:
    text: str
    # What is wrong. The finding keeps its id for as long as this stays the same.
    key: tuple[str, ...]
    about: About = About()
    # The rest of its evidence, which is only shown.
    details: Mapping[str, Any] = field(default_factory=dict)
    confidence: Confidence = Confidence.HIGH
    # The task that a rule about a whole DAG points at.
    task_id: str | None = None

    def doubted(self, why: str | None) -> Problem:
        """With a reason, it has low confidence and says so."""
        return replace(self, text=f"{self.text} Confidence is low: {why}.", confidence=Confidence.LOW) if why else self


@dataclass(frozen=True, slots=True)
class Unchecked:
    reason: str
    # Weave was kept from looking, so the problems that this rule found earlier still stand.
    interrupted: bool = False
    about: About = About()
    details: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Several:
    """More than one thing to say of a subject: several problems, or problems in the part that could be judged."""

    parts: tuple[Problem | Unchecked, ...]

    def __post_init__(self) -> None:
        if not self.parts:
            raise ValueError("A rule that found nothing says Clean().")


Verdict = Clean | Problem | Unchecked | Several


def verdict_of(parts: Iterable[Problem | Unchecked]) -> Verdict:
    """A rule that has looked at everything is clean if that left nothing to say."""
    said = tuple(parts)
    return Several(said) if said else Clean()


# Why something is not all known. What 0.1.0 stored calls it "gap".
IncompleteReason = Annotated[str | None, Field(validation_alias=AliasChoices("incomplete_reason", "gap"))]

"""What a rule may say of a subject. Saying nothing is not among the choices."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Annotated, Any

from pydantic import AliasChoices, Field


class Confidence(StrEnum):
    HIGH = "high"
    LOW = "low"


@dataclass(frozen=True, slots=True)
class Clean:
    pass


@dataclass(frozen=True, slots=True)
class Problem:
    text: str
    # What is wrong. The finding keeps its id for as long as this stays the same.
    key: tuple[str, ...]
    evidence: Mapping[str, Any] = field(default_factory=dict)
    confidence: Confidence = Confidence.HIGH
    # The task that a rule about a whole DAG points at.
    task_id: str | None = None


@dataclass(frozen=True, slots=True)
class Unchecked:
    reason: str
    # Weave was kept from looking, so the problems that this rule found earlier still stand.
    interrupted: bool = False
    evidence: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Several:
    """More than one thing to say of a subject: several problems, or problems in the part that could be judged."""

    parts: tuple[Problem | Unchecked, ...]

    def __post_init__(self) -> None:
        if not self.parts:
            raise ValueError("A rule that found nothing says Clean().")


Verdict = Clean | Problem | Unchecked | Several


def verdict_of(parts: Iterable[Problem | Unchecked]) -> Verdict:
    """For a rule that has looked at everything: clean if that left nothing to say."""
    said = tuple(parts)
    return Several(said) if said else Clean()


# Why something is not all known. What 0.1.0 stored calls it "gap".
IncompleteReason = Annotated[str | None, Field(validation_alias=AliasChoices("incomplete_reason", "gap"))]

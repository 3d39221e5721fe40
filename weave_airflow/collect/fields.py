"""A task's fields, read alike from a live operator and from the JSON that Airflow stores."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from weave_airflow.model.definition import NoSql, SqlText


@dataclass(frozen=True, slots=True)
class Unknown:
    """Stands for a field's value that Weave cannot have."""

    reason: str


AT_RUN_TIME = Unknown("is known only at run time")
NOT_STORED = Unknown("is not in Airflow's copy of the DAG, and the policy that would add it is off")


@dataclass(frozen=True, slots=True)
class Fields:
    # The operator's class and those it inherits from, nearest first.
    classes: tuple[str, ...]
    # What runs is Airflow's own code.
    stock: bool
    template_fields: tuple[str, ...]
    template_ext: tuple[str, ...]
    # A plain value, an Unknown, or None where the operator has no such field.
    get: Callable[[str], object]
    load_file: Callable[[str], SqlText | NoSql]
    # Why its templates cannot be rendered as Airflow would.
    odd_templates: str | None = None

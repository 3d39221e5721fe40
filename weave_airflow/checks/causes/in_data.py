"""Whether a fault in one table's rows explains a fault in a table that is made from it, or another in its own.

To be wrong in saying no costs one more line in a report. To be wrong in saying yes hides a fault, so these say yes
only where the kind, the direction, the size and the column all fit.
"""

from __future__ import annotations

from weave_airflow.checks.causes.links import Way
from weave_airflow.model.across.graph import THE_ROWS
from weave_airflow.model.finding import Finding


def in_its_source(cause: Finding, symptom: Finding, way: Way) -> bool:
    factor, is_carried = symptom.about.factor, way.carries(cause.about.column, symptom.about.column)
    has_fewer = factor is not None and factor < 1
    match cause.rule, symptom.rule:
        # A sum shrinks and grows with the rows that it is of.
        case ("data.rows", "data.rows" | "data.spread"):
            return _is_in_step(cause.about.factor, factor)
        case ("data.rows", "data.stale"):
            return cause.about.factor == 0
        case ("data.rows", "data.duplicates"):
            return _is_in_step(cause.about.factor, _swelling(symptom))
        case ("data.stale", "data.stale"):
            return True
        case ("data.stale", "data.rows"):
            return has_fewer
        case ("data.duplicates", "data.duplicates" | "data.rows" | "data.spread"):
            return _is_in_step(_swelling(cause), factor or _swelling(symptom))
        case ("data.empty_values" | "data.categories" | "data.spread" | "data.orphans", "data.rows"):
            return has_fewer and way.carries(cause.about.column, THE_ROWS) and _could_touch(cause, 1 - (factor or 0))
        case ("data.empty_values", "data.empty_values"):
            return is_carried and _could_touch(cause, _share(symptom))
        case ("data.empty_values", "data.spread" | "data.categories"):
            return is_carried and (factor is None or (has_fewer and _could_touch(cause, 1 - factor)))
        case ("data.categories", "data.categories" | "data.empty_values" | "data.orphans"):
            return is_carried
        case ("data.spread", "data.spread"):
            return is_carried and (factor is None or _is_in_step(cause.about.factor, factor))
        case ("data.columns", "data.columns") | ("data.orphans", "data.orphans"):
            return is_carried
    return False


def in_its_own_table(cause: Finding, symptom: Finding) -> bool:
    if (cause.about.run_id, cause.details.get("batch")) != (symptom.about.run_id, symptom.details.get("batch")):
        return False
    match cause.rule, symptom.rule:
        case ("data.stale", "data.rows"):
            return symptom.about.factor == 0
        case ("data.rows", "data.categories"):
            return (cause.about.factor or 0) < 1 and not symptom.details.get("appeared")
        case ("data.duplicates", "data.rows"):
            return _is_in_step(_swelling(cause), symptom.about.factor)
    return False


def _swelling(duplicates: Finding) -> float:
    rows = duplicates.details.get("batch_rows", 0)
    return float(rows / max(rows - duplicates.details.get("duplicates", 0), 1))


def _share(finding: Finding) -> float:
    """Of its table's rows, those that it is about. All, where that is not known."""
    details = finding.details
    if "orphans" in details:
        return float(details["orphans"] / max(details.get("batch_rows", 0), 1))
    return float(details.get("share", 1) - details.get("mean", 0))


def _could_touch(cause: Finding, share: float) -> bool:
    return 0 < share <= 2 * _share(cause) + 0.05


def _is_in_step(cause: float | None, symptom: float | None) -> bool:
    """The same way, and at most as far as a join of two such tables would go."""
    if cause is None or symptom is None:
        return False
    return 0.9 * cause**2 <= symptom < 1 if cause < 1 else 1 < symptom <= 1.1 * cause**2

"""The SQL that moves unusable rows out of the stage. Each step sees only what the steps before it left."""

from __future__ import annotations

from collections.abc import Sequence

from weave_airflow.loads.keyed.columns import LoadPlan, TargetColumn
from weave_airflow.loads.keyed.working_tables import REJECTED, STAGE, as_slots, known, same, slots

REASONS = ("blank_primary_key", "null_column", "duplicate_primary_key", "duplicate_unique_key")
COUNTS = f"SELECT reason, count(*) FROM {REJECTED} GROUP BY reason"


def start(plan: LoadPlan) -> str:
    columns = f"CAST('' AS text) AS reason, {plan.db.row_id} AS place, {slots(plan.fields)}"
    return plan.db.temporary(REJECTED, f"SELECT {columns} FROM {STAGE} LIMIT 0")


def remove(plan: LoadPlan) -> str:
    return f"DELETE FROM {STAGE} WHERE {plan.db.row_id} IN (SELECT place FROM {REJECTED})"


def incomplete(plan: LoadPlan) -> str:
    """Rows with a blank primary key, or a NULL where none may be."""
    blank = " OR ".join(
        f"coalesce(trim({f.slot}), '') = ''" if f.is_text else f"{f.slot} IS NULL" for f in plan.primary
    )
    null = "".join(f" OR {field.slot} IS NULL" for field in plan.not_null)
    return f"""INSERT INTO {REJECTED}
        SELECT CASE WHEN {blank} THEN '{REASONS[0]}' ELSE '{REASONS[1]}' END, {plan.db.row_id}, {slots(plan.fields)}
        FROM {STAGE} WHERE {blank}{null}"""


def any_repeats(key: Sequence[TargetColumn]) -> str:
    """Far cheaper than finding which rows they are, and most loads have none."""
    where = known(field.slot for field in key)
    if len(key) == 1:
        return f"SELECT count({key[0].slot}) > count(DISTINCT {key[0].slot}) FROM {STAGE}"
    return f"SELECT count(*) > 0 FROM (SELECT 1 FROM {STAGE} WHERE {where} GROUP BY {slots(key)} HAVING count(*) > 1) r"


def repeats(plan: LoadPlan, key: Sequence[TargetColumn]) -> str:
    """All but one row of each value of a key. The one that stays does not depend on the order in which they came."""
    order = [plan.exact(field, f"s.{field.slot}") + " NULLS LAST" for field in (*plan.primary, *plan.values)]
    reason, holder = REASONS[2], ""
    if key != plan.primary:
        # Were the row that holds the value now rejected, it would keep it, and the whole load would be refused.
        both = tuple(dict.fromkeys((*plan.primary, *key)))
        held = f"SELECT DISTINCT {as_slots(both)} FROM {plan.target.table.sql} t"
        reason, holder = REASONS[3], f"LEFT JOIN ({held}) h ON {same(both, 's', 'h')}"
        order.insert(0, f"h.{key[0].slot} IS NULL")
    repeated = f"SELECT {slots(key)} FROM {STAGE} GROUP BY {slots(key)} HAVING count(*) > 1"
    return f"""INSERT INTO {REJECTED}
        SELECT '{reason}', place, {slots(plan.fields)} FROM (
            SELECT s.{plan.db.row_id} AS place, {slots(plan.fields, "s")},
                row_number() OVER (PARTITION BY {slots(key, "s")} ORDER BY {", ".join(order)}) AS turn
            FROM {STAGE} s JOIN ({repeated}) r ON {same(key, "s", "r")} {holder}
        ) ranked WHERE turn > 1"""

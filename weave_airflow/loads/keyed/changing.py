"""The SQL that works out a keyed load's change, and the SQL that makes it."""

from __future__ import annotations

from collections.abc import Sequence

from weave_airflow.loads.keyed.columns import LoadPlan, TargetColumn
from weave_airflow.loads.keyed.working_tables import (
    CHANGES,
    GONE,
    REJECTED,
    STAGE,
    as_slots,
    known,
    same,
    same_as_target,
    slots,
)

COUNTS = f"SELECT action, count(*) FROM {CHANGES} GROUP BY action"
# The target's rows that hold a unique value which another row is to get.
HOLDERS = "weave_holders"
ANY_SWAPS = f"SELECT count(*) > 0 FROM {HOLDERS} WHERE wanted_by = 'update'"
_MOVED = "weave_moved"


def compare(plan: LoadPlan, *, incremental: bool, has_deletes: bool) -> list[str]:
    """Fills CHANGES with a row for each insert, update and delete. A row of the target with a NULL key is left out."""
    db, key, target = plan.db, plan.primary, plan.target.table.sql
    differs = "".join(
        f" OR {plan.exact(f, f's.{f.slot}')} {db.differs} {plan.exact(f, f't.{f.sql}')}" for f in plan.values
    )
    new, absent, keyed = f"t.{key[0].sql} IS NULL", f"s.{key[0].slot} IS NULL", known(f"t.{f.sql}" for f in key)
    joined = same_as_target(key, "s")
    if not incremental and db.has_fast_full_join:
        columns = (f"coalesce(s.{f.slot}, t.{f.sql}) AS {f.slot}" if f in key else f"s.{f.slot}" for f in plan.fields)
        query = f"""SELECT CASE WHEN {absent} THEN 'delete' WHEN {new} THEN 'insert' ELSE 'update' END AS action,
            {", ".join(columns)} FROM {STAGE} s FULL JOIN {target} t ON {joined}
            WHERE CASE WHEN {absent} THEN {keyed} ELSE {new}{differs} END"""
        return [db.temporary(CHANGES, query)]
    query = f"""SELECT CASE WHEN {new} THEN 'insert' ELSE 'update' END AS action, {slots(plan.fields, "s")}
        FROM {STAGE} s LEFT JOIN {target} t ON {joined} WHERE {new}{differs}"""
    deletes = f"""INSERT INTO {CHANGES} (action, {slots(key)}) SELECT 'delete', {as_slots(key)} FROM {target} t
        WHERE {keyed} AND NOT EXISTS (SELECT 1 FROM {STAGE} s WHERE {joined})"""
    if incremental:
        deletes += f" AND EXISTS (SELECT 1 FROM {GONE} g WHERE {same_as_target(key, 'g')})"
    return [db.temporary(CHANGES, query), *([deletes] if has_deletes or not incremental else [])]


def spare_rejected(plan: LoadPlan) -> str:
    """A key whose incoming row was rejected is not absent."""
    rejected = f"SELECT 1 FROM {REJECTED} r WHERE {same(plan.primary, 'r', CHANGES)}"
    return f"DELETE FROM {CHANGES} WHERE action = 'delete' AND EXISTS ({rejected})"


def find_holders(plan: LoadPlan) -> str:
    queries = (
        f"""SELECT {number} AS unique_key, c.action AS wanted_by, {as_slots(plan.primary)}
        FROM {CHANGES} c JOIN {plan.target.table.sql} t ON {same_as_target(key, "c")}
        WHERE c.action != 'delete' AND ({same_as_target(plan.primary, "c")}) IS NOT TRUE"""
        for number, key in enumerate(plan.unique)
    )
    return plan.db.temporary(HOLDERS, " UNION ALL ".join(queries))


def broken_keys(plan: LoadPlan) -> str:
    """Accepted rows never share a value, so a holder that is updated at all gives its value up."""
    changed = f"SELECT 1 FROM {CHANGES} c WHERE {same(plan.primary, 'c', 'h')}"
    return f"SELECT unique_key, count(*) FROM {HOLDERS} h WHERE NOT EXISTS ({changed}) GROUP BY unique_key ORDER BY 1"


def delete(plan: LoadPlan) -> str:
    listed = f"SELECT 1 FROM {CHANGES} c WHERE c.action = 'delete' AND {same_as_target(plan.primary, 'c')}"
    return f"DELETE FROM {plan.target.table.sql} AS t WHERE EXISTS ({listed})"


def update(plan: LoadPlan, table: str | None = None) -> str:
    return f"""UPDATE{plan.db.on_conflict} {table or plan.target.table.sql} AS t
        SET {", ".join(f"{field.sql} = c.{field.slot}" for field in plan.values)}
        FROM {CHANGES} c WHERE c.action = 'update' AND {same_as_target(plan.primary, "c")}"""


def insert(plan: LoadPlan) -> str:
    return f"{_insert_into(plan, plan.fields)} SELECT {slots(plan.fields)} FROM {CHANGES} WHERE action = 'insert'"


def make_way(plan: LoadPlan) -> list[str]:
    """Engines check a unique index row by row, so a swap fails unless its rows first let go of their values."""
    target = plan.target
    holds = f"EXISTS (SELECT 1 FROM {HOLDERS} h WHERE wanted_by = 'update' AND {same_as_target(plan.primary, 'h')})"
    if target.deletes_spread:
        free = [field for field in plan.values if field.nullable and any(field in key for key in plan.unique)]
        emptied = ", ".join(f"{field.sql} = NULL" for field in free)
        return [f"UPDATE {target.table.sql} AS t SET {emptied} WHERE {holds}"] if free else []
    stored = [field for field in target.fields if not field.generated]
    names = ", ".join(field.sql for field in stored)
    take_out = f"DELETE FROM {target.table.sql} AS t WHERE {holds}"
    put_back = f"{_insert_into(plan, stored)} SELECT {names} FROM {_MOVED}"
    copy = plan.db.temporary(_MOVED, f"SELECT {names} FROM {target.table.sql} t WHERE {holds}")
    if not plan.db.writes_in_with:
        return [copy, update(plan, _MOVED), take_out, put_back]
    # Within one statement, no foreign key sees the rows missing. The count makes the delete finish first.
    both = f"WITH taken AS ({take_out} RETURNING 1) {put_back} WHERE (SELECT count(*) FROM taken) > 0"
    return [copy, update(plan, _MOVED), both]


def _insert_into(plan: LoadPlan, fields: Sequence[TargetColumn]) -> str:
    into = f"INSERT{plan.db.on_conflict} INTO {plan.target.table.sql} ({', '.join(field.sql for field in fields)})"
    return into + plan.db.overriding

"""A keyed load: stage, find rejects, work out the change, pass every gate, and only then change the target.

It is all one transaction, so whatever stops it leaves the target, the rejects and the bookmark as they were.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from weave_airflow.engines.writing import Writer
from weave_airflow.loads.keyed import bookmarks, changing, rejecting, rejects, staging
from weave_airflow.loads.keyed.columns import BEGINNING, OVERLAP, Keys, LoadPlan, Target, TargetColumn
from weave_airflow.loads.keyed.progress import Progress
from weave_airflow.loads.keyed.working_tables import CHANGES, GONE, REJECTED, STAGE, slots
from weave_airflow.loads.terms import Attempt, InvalidLoadError, Terms
from weave_airflow.model.load import Change, LoadResult
from weave_airflow.model.wording import count, quoted

# From the bookmark to a query or a DataFrame.
Source = Callable[[datetime], Any]


@dataclass(frozen=True, slots=True)
class KeyedLoad:
    target_table: str
    keys: Keys
    source: Source
    incremental: bool = False
    deletes: Source | None = None
    bookmark_column: str | None = None
    overlap: timedelta = OVERLAP


def load(db: Writer, declared: KeyedLoad, terms: Terms, attempt: Attempt) -> LoadResult:
    target = _take(db, declared)
    bookmark = bookmarks.read(db, target.table, attempt)
    since = bookmark - min(declared.overlap, bookmark - BEGINNING) if bookmark else BEGINNING
    progress = Progress(db, since)
    plan = _stage(db, declared, target, since, progress)
    reached = progress.reached(plan, _followed(declared, plan)) if declared.incremental else progress.by_clock()
    # From here to the commit nobody else may write, or the change that passed the gates is not the one made.
    db.hold_off_writers(target.table)
    rejected = _reject(db, plan)
    change = _compare(db, plan, declared, bool(rejected))
    proposed = LoadResult(target.table.label, "row", change, rejected, conflicts=_conflicts(db, plan))
    result = terms.judge(replace(proposed, bookmark=bookmark))
    if rejected and not terms.dry_run:
        result = replace(result, rejects_in=rejects.keep(db, plan, attempt, datetime.now(UTC)).label)
    elif not terms.dry_run:
        rejects.restrict(db, target.table)
    if result.applies:
        _apply(db, plan, change)
        if reached and not rejected:
            bookmarks.advance(db, target.table, attempt, reached)
            result = replace(result, bookmark=reached)
    return result


def _take(db: Writer, declared: KeyedLoad) -> Target:
    """Locked before the source is read, so that of two loads the later one has the later data."""
    try:
        table = db.table(declared.target_table)
        db.lock(table)
    except ValueError as error:
        raise InvalidLoadError(str(error)) from None
    target = Target.described(db, table)
    if target is None:
        raise InvalidLoadError(f'The target table "{table.label}" does not exist. Create it first.')
    for name in declared.keys.names:
        target.find([name], "The load")
    return target


def _followed(declared: KeyedLoad, plan: LoadPlan) -> TargetColumn | None:
    if declared.bookmark_column is None:
        return None
    if not any(field.name.casefold() == declared.bookmark_column.casefold() for field in plan.fields):
        raise InvalidLoadError(
            f"bookmark_column names {declared.bookmark_column!r}, which is not among the columns that are loaded. "
            "Load it, or leave bookmark_column out: a query's own comparison with the bookmark is followed."
        )
    return plan.target.find([declared.bookmark_column], "bookmark_column")[0]


def _stage(db: Writer, declared: KeyedLoad, target: Target, since: datetime, progress: Progress) -> LoadPlan:
    sources = [_given(declared.source(since), "source", declared.keys.names if declared.incremental else None)]
    inputs = [staging.examine(db, target, STAGE, sources[0], "The source")]
    plan = LoadPlan.of(db, target, declared.keys, inputs[0].fields)
    if declared.deletes:
        sources.append(_given(declared.deletes(since), "deletes", list(declared.keys.primary)))
        inputs.append(staging.examine(db, target, GONE, sources[1], "deletes"))
        if set(inputs[1].fields) != set(plan.primary):
            raise InvalidLoadError(f"deletes must give {quoted(declared.keys.primary)}, and no other column.")
    if declared.incremental and not declared.bookmark_column:
        progress.ask(sources)
    for given in inputs:
        staging.stage(db, target, given, plan.primary)
        db.prepare_for_joins(given.name, slots(plan.primary))
    return plan


def _given(value: Any, argument: str, if_blank: list[str] | None) -> Any:
    if isinstance(value, str):
        return value
    import pandas as pd

    if not isinstance(value, pd.DataFrame):
        raise InvalidLoadError(f"{argument} must give a query or a pandas DataFrame, and gave {type(value).__name__}.")
    if all(name is not None and name not in value.columns for name in value.index.names):
        return value.reset_index()
    # A frame made of no records has no columns either.
    return pd.DataFrame(columns=if_blank) if value.shape == (0, 0) and if_blank else value


def _reject(db: Writer, plan: LoadPlan) -> dict[str, int]:
    db.run(rejecting.start(plan))
    if db.run(rejecting.incomplete(plan)):
        db.run(rejecting.remove(plan))
    for key in (plan.primary, *plan.unique):
        if db.rows(rejecting.any_repeats(key))[0][0]:
            _run(db, [rejecting.repeats(plan, key), rejecting.remove(plan)])
    found = dict(db.rows(rejecting.COUNTS))
    return {reason: found[reason] for reason in rejecting.REASONS if reason in found}


def _compare(db: Writer, plan: LoadPlan, declared: KeyedLoad, has_rejects: bool) -> Change:
    _run(db, changing.compare(plan, incremental=declared.incremental, has_deletes=bool(declared.deletes)))
    db.prepare_for_joins(CHANGES, slots(plan.primary))
    if has_rejects:
        db.prepare_for_joins(REJECTED, slots(plan.primary))
        db.run(changing.spare_rejected(plan))
    [(held,)] = db.rows(f"SELECT count(*) FROM {plan.target.table.sql}")
    found = dict(db.rows(changing.COUNTS))
    return Change(held, found.get("insert", 0), found.get("update", 0), found.get("delete", 0))


def _conflicts(db: Writer, plan: LoadPlan) -> tuple[str, ...]:
    if not plan.unique:
        return ()
    db.run(changing.find_holders(plan))
    db.prepare_for_joins(changing.HOLDERS, slots(plan.primary))
    return tuple(
        f"break the unique key ({', '.join(field.name for field in plan.unique[key])}) in {count(rows, 'row')}"
        for key, rows in db.rows(changing.broken_keys(plan))
    )


def _apply(db: Writer, plan: LoadPlan, change: Change) -> None:
    """In this order, each step finds free the unique values that it needs."""
    if change.deletes:
        _change(db, changing.delete(plan), change.deletes, "delete")
    if change.updates:
        if plan.unique and db.rows(changing.ANY_SWAPS)[0][0]:
            _run(db, changing.make_way(plan))
        _change(db, changing.update(plan), change.updates, "update")
    if change.inserts:
        _change(db, changing.insert(plan), change.inserts, "insert")
    if change.deletes and plan.target.deletes_spread:
        [(left,)] = db.rows(f"SELECT count(*) FROM {plan.target.table.sql}")
        if (lost := change.held + change.inserts - change.deletes - left) > 0:
            raise RuntimeError(f"A foreign key or trigger would delete {count(lost, 'more row')}. Nothing was changed.")


def _change(db: Writer, statement: str, rows: int, action: str) -> None:
    if (done := db.run(statement)) < rows:
        raise RuntimeError(
            f"The database let {done:,} of {count(rows, action)} through: a trigger or a row security policy dropped "
            "the rest. Nothing was changed."
        )


def _run(db: Writer, statements: list[str]) -> None:
    for statement in statements:
        db.run(statement)

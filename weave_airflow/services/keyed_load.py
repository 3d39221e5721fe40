"""A keyed load: stage, find rejects, work out the change, pass every gate, and only then change the target.

It is all one transaction, so whatever stops it leaves the target, the rejects and the bookmark as they were.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from weave_airflow.loading import changing, rejecting
from weave_airflow.loading.keyed import BEGINNING, OVERLAP, Field, Keys, Layout, Target
from weave_airflow.loading.terms import Attempt, InvalidLoadError, Terms
from weave_airflow.loading.working_tables import CHANGES, GONE, REJECTED, STAGE, prepare_for_joins
from weave_airflow.model.load import Change, LoadResult
from weave_airflow.model.wording import count, quoted
from weave_airflow.warehouse.loads import bookmarks, rejects, staging
from weave_airflow.warehouse.loads.catalogue import describe
from weave_airflow.warehouse.loads.progress import Progress
from weave_airflow.warehouse.writing import Writer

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
    layout = _stage(db, declared, target, since, progress)
    reached = progress.reached(layout, _followed(declared, layout)) if declared.incremental else progress.by_clock()
    if db.dialect == "postgres":
        # From here to the commit nobody else may write, or the change that passed the gates is not the one made.
        db.run(f"LOCK TABLE {target.table.sql} IN SHARE ROW EXCLUSIVE MODE")
    rejected = _reject(db, layout)
    change = _compare(db, layout, declared, bool(rejected))
    proposed = LoadResult(target.table.label, "row", change, rejected, conflicts=_conflicts(db, layout))
    result = terms.judge(replace(proposed, bookmark=bookmark))
    if rejected and not terms.dry_run:
        result = replace(result, rejects_in=rejects.keep(db, layout, attempt, datetime.now(UTC)).label)
    elif not terms.dry_run:
        rejects.restrict(db, target.table)
    if result.applies:
        _apply(db, layout, change)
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
    target = describe(db, table)
    if target is None:
        raise InvalidLoadError(f'The target table "{table.label}" does not exist. Create it first.')
    for name in declared.keys.names:
        target.find([name], "The load")
    return target


def _followed(declared: KeyedLoad, layout: Layout) -> Field | None:
    if declared.bookmark_column is None:
        return None
    if not any(field.name.casefold() == declared.bookmark_column.casefold() for field in layout.fields):
        raise InvalidLoadError(
            f"bookmark_column names {declared.bookmark_column!r}, which is not among the columns that are loaded. "
            "Load it, or leave bookmark_column out: a query's own comparison with the bookmark is followed."
        )
    return layout.target.find([declared.bookmark_column], "bookmark_column")[0]


def _stage(db: Writer, declared: KeyedLoad, target: Target, since: datetime, progress: Progress) -> Layout:
    sources = [_given(declared.source(since), "source", declared.keys.names if declared.incremental else None)]
    inputs = [staging.examine(db, target, STAGE, sources[0], "The source")]
    layout = Layout.of(target, declared.keys, inputs[0].fields)
    if declared.deletes:
        sources.append(_given(declared.deletes(since), "deletes", list(declared.keys.primary)))
        inputs.append(staging.examine(db, target, GONE, sources[1], "deletes"))
        if set(inputs[1].fields) != set(layout.primary):
            raise InvalidLoadError(f"deletes must give {quoted(declared.keys.primary)}, and no other column.")
    if declared.incremental and not declared.bookmark_column:
        progress.ask(sources)
    for given in inputs:
        staging.stage(db, target, given, layout.primary)
        _run(db, prepare_for_joins(db.dialect, given.name, layout.primary))
    return layout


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


def _reject(db: Writer, layout: Layout) -> dict[str, int]:
    db.run(rejecting.start(layout))
    if db.run(rejecting.incomplete(layout)):
        db.run(rejecting.remove(layout))
    for key in (layout.primary, *layout.unique):
        if db.rows(rejecting.any_repeats(key))[0][0]:
            _run(db, [rejecting.repeats(layout, key), rejecting.remove(layout)])
    found = dict(db.rows(rejecting.COUNTS))
    return {reason: found[reason] for reason in rejecting.REASONS if reason in found}


def _compare(db: Writer, layout: Layout, declared: KeyedLoad, has_rejects: bool) -> Change:
    _run(db, changing.compare(layout, incremental=declared.incremental, has_deletes=bool(declared.deletes)))
    _run(db, prepare_for_joins(db.dialect, CHANGES, layout.primary))
    if has_rejects:
        _run(db, [*prepare_for_joins(db.dialect, REJECTED, layout.primary), changing.spare_rejected(layout)])
    [(held,)] = db.rows(f"SELECT count(*) FROM {layout.target.table.sql}")
    found = dict(db.rows(changing.COUNTS))
    return Change(held, found.get("insert", 0), found.get("update", 0), found.get("delete", 0))


def _conflicts(db: Writer, layout: Layout) -> tuple[str, ...]:
    if not layout.unique:
        return ()
    _run(db, [changing.find_holders(layout), *prepare_for_joins(db.dialect, changing.HOLDERS, layout.primary)])
    return tuple(
        f"break the unique key ({', '.join(field.name for field in layout.unique[key])}) in {count(rows, 'row')}"
        for key, rows in db.rows(changing.broken_keys(layout))
    )


def _apply(db: Writer, layout: Layout, change: Change) -> None:
    """In this order, each step finds free the unique values that it needs."""
    if change.deletes:
        _change(db, changing.delete(layout), change.deletes, "delete")
    if change.updates:
        if layout.unique and db.rows(changing.ANY_SWAPS)[0][0]:
            _run(db, changing.make_way(layout))
        _change(db, changing.update(layout), change.updates, "update")
    if change.inserts:
        _change(db, changing.insert(layout), change.inserts, "insert")
    if change.deletes and layout.target.deletes_spread:
        [(left,)] = db.rows(f"SELECT count(*) FROM {layout.target.table.sql}")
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

"""Short ways to fill, load and read the table "parcels"."""

import pandas as pd

from tests.support.warehouses import insert, literal, values
from weave_airflow.engines.connections import writing
from weave_airflow.loads.keyed import bookmarks
from weave_airflow.loads.keyed import load as keyed_load
from weave_airflow.loads.keyed.columns import Keys
from weave_airflow.loads.terms import Attempt, Limits, Terms

COLUMNS = ("id", "code", "weight")
PLAIN = "id integer, code text, weight integer"
CONSTRAINED = "id integer PRIMARY KEY, code text UNIQUE, weight integer"
ATTEMPT = Attempt("estate", "load", "run_1")


def query(rows, columns=COLUMNS):
    if not rows:
        return f"SELECT {', '.join(columns)} FROM parcels WHERE 1 = 0"
    named = ", ".join(f"{literal(value)} AS {name}" for name, value in zip(columns, rows[0], strict=True))
    if len(rows) == 1:
        return f"SELECT {named}"
    # PostgreSQL takes the type of a column of VALUES from all its rows, and of a UNION from the first two.
    return f"WITH v ({', '.join(columns)}) AS ({values(rows)}) SELECT * FROM v"


def frame(rows, columns=COLUMNS):
    return pd.DataFrame(list(rows), columns=list(columns))


def create(wh, rows=(), columns=PLAIN):
    wh.run(f"CREATE TABLE parcels ({columns})", *insert("parcels", rows))


def load(source, *, table="parcels", key="id", unique=(), not_null=(), deletes=None, attempt=ATTEMPT, **options):
    """A list stands for a query that gives those rows."""
    incremental = options.pop("incremental", deletes is not None)
    following = {name: options.pop(name) for name in ("bookmark_column", "overlap") if name in options}
    terms = Terms(Limits(*options.pop("limits", ())), **options)

    def reader(given):
        return given if callable(given) else lambda bookmark: query(given) if isinstance(given, list) else given

    declared = keyed_load.KeyedLoad(
        table,
        Keys.declared(key, unique, not_null),
        reader(source),
        incremental,
        None if deletes is None else reader(deletes),
        **following,
    )
    with writing("wh") as db:
        return keyed_load.load(db, declared, terms, attempt)


def held(wh):
    return wh.run("SELECT * FROM parcels ORDER BY 1, 2")


def bookmark(attempt=ATTEMPT):
    with writing("wh") as db:
        return bookmarks.read(db, db.table("parcels"), attempt)


def rejects(wh):
    rows = wh.run("SELECT weave_run_id, weave_reason, id, code, weight FROM parcels_rejects")
    return sorted(" ".join(map(str, row)) for row in rows)

"""Compares the columns that Weave says each query of a SQL project reads with PostgreSQL's own record of them.

The project is MIMIC Code (Johnson et al., MIT licence), whose clone is the argument. Its scripts each make a table from
a query. They are run on empty tables, and each query is also made a view, for `view_column_usage` to describe.
"""

import argparse
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import psycopg

from tests.support.servers import Postgres
from weave_airflow.airflow_io.quiet import quiet_airflow
from weave_airflow.engines.connections import Warehouses
from weave_airflow.lineage.analyser import Analyser
from weave_airflow.lineage.beneath import with_beneath
from weave_airflow.lineage.graph import GraphMaker
from weave_airflow.model.definition import Script, SqlText, TaskDefinition
from weave_airflow.model.snapshot import Dag, Task

# Each one's file of tables, and the search path of its scripts.
PROJECTS = {
    "mimic-iv": ("create.sql", "mimiciv_derived, mimiciv_hosp, mimiciv_icu"),
    "mimic-iii": ("postgres_create_tables.sql", "mimiciii_derived, mimiciii"),
}
USAGE = "SELECT table_schema || '.' || table_name, column_name FROM information_schema.view_column_usage"


def scripts(folder: Path) -> Iterator[tuple[str, str]]:
    """In the order in which the project runs them. One that has psql's own commands in it is left out."""
    for name in re.findall(r"^\\i (\S+)", (folder / "postgres-make-concepts.sql").read_text(), re.MULTILINE):
        if not re.search(r"^\\", text := (folder / name).read_text(), re.MULTILINE):
            yield name, text


def by_weave(text: str, search_path: str) -> tuple[set[tuple[str, str]], int]:
    """Also gives how many more it only guesses at."""
    task = Task(
        "script", definition=TaskDefinition((Script((SqlText(text, templated=False),), "wh", None, search_path),))
    )
    with closing(Warehouses(())) as warehouses:
        analyser = Analyser(warehouses)
        graph = GraphMaker(analyser).graph_of(with_beneath(analyser.analyse(Dag("project", (task,))), warehouses), None)
    labels = {node.id: node.label for node in graph.nodes}
    reads = {(labels[use.table_id], column) for use in graph.uses for column in use.columns or ()}
    return reads, sum(len(use.guessed) for use in graph.uses)


def compare(clone: Path, project: str, postgres: Postgres) -> Counter[str]:
    (tables, search_path), tally, database = PROJECTS[project], Counter[str](), postgres.new_database()
    os.environ["AIRFLOW_CONN_WH"] = postgres.connection(database)
    with postgres.connect(database) as db:
        for schema in search_path.split(", "):
            db.execute(f"CREATE SCHEMA {schema}")
        db.execute(f"SET search_path TO {search_path.split(', ')[-1]}")
        db.execute((clone / project / "buildmimic" / "postgres" / tables).read_text())
        db.execute(f"SET search_path TO {search_path}")
        for name, text in scripts(clone / project / "concepts_postgres"):
            try:
                db.execute(text)
                db.execute("CREATE VIEW compared AS " + re.split(r"CREATE TABLE \S+ AS", text, maxsplit=1)[1])
            except (psycopg.Error, IndexError) as error:
                print(f"  {name} is left out: {str(error).splitlines()[0]}")
                continue
            theirs = set(db.execute(f"{USAGE} WHERE view_name = 'compared'").fetchall())
            db.execute("DROP VIEW compared")
            ours, guesses = by_weave(text, search_path)
            tally.update(
                scripts=1, reads=len(theirs), missed=len(theirs - ours), false=len(ours - theirs), guessed=guesses
            )
            if ours != theirs:
                print(f"  {name}: missed {sorted(theirs - ours)}, false {sorted(ours - theirs)}")
    return tally


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clone", type=Path)
    clone = parser.parse_args().clone
    with Postgres() as server, quiet_airflow():
        for each in PROJECTS:
            print(f"{each} (targets: none missed, 1% false): {dict(compare(clone, each, server))}")

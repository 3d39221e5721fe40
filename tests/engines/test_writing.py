import subprocess
import sys

import pytest

from tests.support.values import dialect_of
from tests.support.warehouses import quoted
from weave_airflow.engines.connections import writing
from weave_airflow.sql.identifiers import parse_table

ODD = "a%s ?`\"'; --$1.é"


@pytest.mark.parametrize(
    ("text", "schema", "name"),
    [("Costs", None, "costs"), (' fin . "Q1.""x"""', "fin", 'Q1."x"'), ("50% of it?", None, "50% of it?")],
)
def test_a_table_argument_is_folded_as_sql_would_fold_it(text, schema, name):
    table = parse_table(text, dialect_of("postgres"))
    assert (table.schema, table.name) == (schema, name)


@pytest.mark.parametrize("text", ["", " ", "a.b.c", "a.", 'a"b', '"a', None])
def test_what_is_no_name_is_refused(text):
    with pytest.raises(ValueError, match="is not a table's name"):
        parse_table(text, dialect_of("sqlite"))


def test_odd_names_stay_names_beside_parameters(wh):
    with writing("wh") as db:
        table = db.table(quoted(ODD))
        assert db.columns(table) is None
        db.run(f"CREATE TABLE {table.sql} ({db.quote(ODD)} integer, n numeric(8,2))")
        assert db.run(f"INSERT INTO {table.sql} (n, {db.quote(ODD)}) VALUES ($2, $1), (0, 0)", 7, 2) == 2
    with writing("wh") as db:
        assert db.rows(f"SELECT {db.quote(ODD)} FROM {table.sql} WHERE n = $1", 2) == [(7,)]
        columns = [(column.name, column.type.lower().replace("decimal", "numeric")) for column in db.columns(table)]
    assert columns == [(ODD, "integer"), ("n", "numeric(8,2)")]


def test_a_failure_undoes_ddl_too(wh):
    wh.run("CREATE TABLE kept (n integer)", "INSERT INTO kept VALUES (1)")

    def fail():
        with writing("wh") as db:
            db.run("DROP TABLE kept")
            db.run("CREATE TABLE half (n integer)")
            raise KeyError

    with pytest.raises(KeyError):
        fail()
    assert wh.run("SELECT n FROM kept") == [(1,)]
    with writing("wh") as db:
        assert db.columns(db.table("half")) is None


@pytest.mark.slow
def test_a_second_writer_of_a_table_waits_and_then_gives_up(wh):
    second = "from weave_airflow.engines.connections import writing\n"
    second += "with writing('wh', wait_seconds=0.2) as db: db.lock(db.table('T'))"
    with writing("wh") as db:
        db.lock(db.table("t"))
        done = subprocess.run([sys.executable, "-c", second], capture_output=True, text=True)
    assert any(words in done.stderr for words in ("lock timeout", "database is locked", "set lock")), done.stderr


@pytest.mark.parametrize(("uri", "words"), [("mysql://", "only to PostgreSQL"), ("duckdb://", "names no file")])
def test_a_connection_that_cannot_be_written_is_refused(monkeypatch, uri, words):
    monkeypatch.setenv("AIRFLOW_CONN_WH", uri)
    with pytest.raises(ValueError, match=words), writing("wh"):
        pass

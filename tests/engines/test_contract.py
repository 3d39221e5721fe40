"""What every engine in the registry must do. One that claims a capability is held to it on a real database."""

from contextlib import closing

import pytest
from airflow.sdk import Connection

from tests.support.profiling import counts_and_spread, profiler_of
from tests.support.warehouses import Warehouse
from weave_airflow.engines.connections import Warehouses, writing
from weave_airflow.engines.interface import Capability
from weave_airflow.engines.profiling import Budget
from weave_airflow.engines.registry import engine_named, engines
from weave_airflow.model.tables import Table
from weave_airflow.sql.redacting import without_strings
from weave_airflow.sql.script import read_script

EVERY = list(dict.fromkeys(engines().values()))
OF_SQL = [engine for engine in EVERY if engine.has_sql]


def each(chosen):
    return pytest.mark.parametrize("engine", chosen, ids=lambda engine: engine.name)


def that_can(capability):
    """Those that may bill have no server here, and share the profiler that test_measuring.py tries as "portable"."""
    return each([engine for engine in OF_SQL if engine.can(capability) and not engine.may_bill])


@pytest.fixture
def filled(engine, request):
    warehouse = Warehouse(engine.name, request)
    warehouse.run(
        "CREATE TABLE t (x double precision)", "INSERT INTO t VALUES (1.5), (NULL)", "CREATE VIEW v AS SELECT x FROM t"
    )
    return warehouse


@pytest.fixture
def link(filled):
    with closing(Warehouses(())) as warehouses:
        yield warehouses.link("wh", None, None)


def named(link, name):
    return Table(link.database.server, link.database.catalog, link.database.search_path[0], name)


@each(EVERY)
def test_what_it_names_can_be_loaded(engine):
    named = [c for c in (Capability.COMPILE, Capability.MEASURE, Capability.WRITE) if engine.can(c)]
    assert named
    assert all(callable(engine.load(capability)) for capability in named)
    assert engine.can(Capability.DESCRIBE) == engine.can(Capability.COMPILE)


@each(OF_SQL)
def test_an_odd_name_stays_one_name_and_a_string_is_not_shown(engine):
    name = 'a "b`; drop'
    [statement] = read_script(f"INSERT INTO {engine.dialect.quote('s', name)} SELECT 'secret' FROM u", engine.dialect)
    assert [(effect.table.schema.lower(), effect.table.name.lower()) for effect in statement.effects] == [("s", name)]
    assert "secret" not in without_strings("SELECT 'secret' -- secret", engine.dialect)


@each(OF_SQL)
def test_its_connections_lead_to_a_database_that_shows_no_credential(engine):
    for conn_type in (engine.name, *engine.aliases):
        connection = Connection(
            conn_id="wh", conn_type=conn_type, host="db", login="secret", password="secret", schema="dw"
        )
        database = engine_named(conn_type.upper()).locate(connection, None)
        assert (database.dialect, "secret" in repr(database)) == (engine.dialect, False)


@that_can(Capability.COMPILE)
def test_it_compiles_and_runs_nothing(engine, filled, link):
    path = link.database.search_path
    assert link.prepare("SELECT x FROM t", path) is None
    refusal = link.prepare("SELECT y FROM t", path)
    assert (refusal.kind, refusal.name) == ("column", "y")
    link.prepare("DELETE FROM t", path)
    assert len(filled.run("SELECT * FROM t")) == 2


@that_can(Capability.DESCRIBE)
def test_it_describes_tables_and_views(engine, link):
    assert [column.name for column in link.columns_of(named(link, "t"))] == ["x"]
    assert link.columns_of(named(link, "nope")) is None
    assert link.catalogue.directly_beneath(named(link, "v")) == {named(link, "t")}


@that_can(Capability.MEASURE)
def test_it_measures(engine, link):
    counts, _ = counts_and_spread(profiler_of("wh"), named(link, "t"), Budget(60))
    assert (counts.rows, [(column.nulls, column.decimal) for column in counts.columns]) == (2, [(1, True)])


@that_can(Capability.WRITE)
def test_it_writes_in_one_transaction(engine, filled):
    def empty_and_fail():
        with writing("wh") as db:
            db.empty(db.table("t"))
            raise KeyError

    with pytest.raises(KeyError):
        empty_and_fail()
    with writing("wh") as db:
        assert db.append(db.table("t"), "INSERT INTO t VALUES (2)") == 1
    assert len(filled.run("SELECT * FROM t")) == 3

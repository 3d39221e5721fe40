import pytest
from airflow.providers.postgres.hooks.postgres import PostgresHook

from tests.support.profiling import counts_and_spread, profiler_of
from tests.support.warehouses import Warehouse, insert, literal, quoted
from weave_airflow.engines.other.profiler import PortableProfiler
from weave_airflow.engines.profiling import Budget
from weave_airflow.engines.registry import engine_named
from weave_airflow.model.tables import Table

SKETCHING = ["postgres", "mysql", "sqlite", "duckdb"]


class Site(Warehouse):
    """The kind "portable" is PostgreSQL, measured as an unknown engine is."""

    def __init__(self, kind, request):
        dialect = "postgres" if kind == "portable" else kind
        super().__init__(
            dialect, request, request.getfixturevalue("emptied_database") if dialect == "postgres" else None
        )
        self.kind = kind
        self.schema = self.connection["schema"] if kind == "mysql" else "public" if dialect == "postgres" else "main"

    def numbers(self, count):
        """A source of rows with n from 1."""
        return {
            "mysql": f"(SELECT CAST(seq AS signed) AS n FROM seq_1_to_{count}) AS numbers",
            "sqlite": f"(WITH r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r LIMIT {count}) SELECT n FROM r)",
        }.get(self.kind, f"generate_series(1, {count}) AS numbers(n)")

    def fill(self, types, rows, name="t"):
        mark = "`" if self.kind == "mysql" else '"'
        table, columns = (
            quoted(name, mark),
            ", ".join(f"{quoted(column, mark)} {kind}" for column, kind in types.items()),
        )
        options = " ENGINE=MyISAM" if self.kind == "mysql" and len(types) > 500 else ""
        made = f"DROP TABLE IF EXISTS {table}", f"CREATE TABLE {table} ({columns}){options}"
        self.run(*made, *insert(table, rows, self._literal))

    def profiler(self):
        return (
            PortableProfiler(PostgresHook("wh"), engine_named("postgres").dialect)
            if self.kind == "portable"
            else profiler_of("wh")
        )

    def before(self, name="t", seconds=60):
        return self.profiler().before(Table("", "", self.schema, name), Budget(seconds)).spread

    def after(self, name="t", seconds=60):
        return counts_and_spread(self.profiler(), Table("", "", self.schema, name), Budget(seconds))

    def _literal(self, value):
        if self.kind == "sqlite" and value in ("Infinity", "-Infinity"):
            return value.replace("Infinity", "9e999")
        return literal(value)


@pytest.fixture(scope="session")
def database(postgres):
    return postgres.new_database()


@pytest.fixture
def emptied_database(postgres, database):
    with postgres.connect(database) as connection:
        connection.execute("DROP SCHEMA public CASCADE; CREATE SCHEMA public; GRANT USAGE ON SCHEMA public TO public")
    return database


@pytest.fixture(params=[*SKETCHING, "portable"])
def site(request):
    return Site(request.param, request)


def on(*kinds):
    return pytest.mark.parametrize("site", kinds, indirect=True)

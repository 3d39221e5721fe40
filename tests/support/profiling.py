"""Asks a profiler one question at a time."""

from weave_airflow.engines.connections import open_profiler
from weave_airflow.engines.profiling import Before
from weave_airflow.engines.registry import table_of_asset
from weave_airflow.model.definition import Use
from weave_airflow.model.tables import KnownBy, Table, Write


def profiler_of(conn_id, allowed=()):
    return open_profiler(Write(Table("", "", "", ""), Use.APPENDS, KnownBy.DEFINITION, conn_id), allowed)


def counts_and_spread(profiler, table, budget):
    profile = profiler.after(table, None, budget)
    return profile.counts, profile.after


def _of_outlet(uri):
    return open_profiler(Write(table_of_asset(uri), Use.APPENDS, KnownBy.OUTLET, uri=uri), ())


def version_now(uri, budget):
    return _of_outlet(uri).before(table_of_asset(uri), budget).version_id


def compare(uri, version_id, budget):
    profile = _of_outlet(uri).after(table_of_asset(uri), Before(version_id=version_id), budget)
    return profile.counts, profile.after, profile.before

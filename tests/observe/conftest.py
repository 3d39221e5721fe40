from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest

from weave_airflow.engines.connections import Warehouses
from weave_airflow.lineage.observed import Observed
from weave_airflow.observe import watching
from weave_airflow.observe.shell.programs import Following


@contextmanager
def watched():
    """Once the block has ended, what it yields holds the names of the tables that were seen."""
    seen = SimpleNamespace()
    record = watching.start(Following)
    try:
        yield seen
    finally:
        watching.stop()
    with closing(Warehouses(())) as warehouses:
        observed = Observed(record, warehouses, 0)
    tables = observed.tables
    seen.record, seen.observed, seen.tables = record, observed, tables
    seen.writes, seen.reads = ({table.name for table in its} for its in (tables.writes, tables.reads))
    seen.sources = {(made.name, source.name) for made, source in tables.sources}
    seen.missed, seen.doubt = record.incomplete_reason or tables.incomplete_reason, record.doubt


@pytest.fixture
def watch():
    return watched

import pytest
from airflow.providers.postgres.hooks.postgres import PostgresHook

from tests.support.servers import free_port
from weave_airflow.measure.failures import unreached


def blamed(work):
    with pytest.raises(Exception, match=r".") as raised:
        work()
    return unreached(raised.value)


def test_only_a_connection_that_did_not_open_is_blamed(pg):
    def run(sql="SELECT 1"):
        PostgresHook("wh").run(sql)

    def goes_on():
        try:
            run()
        except Exception:  # noqa: BLE001
            {}["key"]

    assert blamed(lambda: run("SELECT 1 / 0")) is None
    assert blamed(lambda: run("DO $$ BEGIN RAISE 'could not connect to server \"other\"'; END $$")) is None
    pg.define(port=free_port())
    assert blamed(run) == "wh"
    assert blamed(goes_on) is None

"""PostgreSQL is sent a statement's whole transaction at once, so each answer must be matched to its step."""

import json
import threading
from contextlib import closing
from dataclasses import replace
from unittest.mock import patch

import pytest
from airflow.sdk import Connection

from weave_airflow.engines.compiling import LockedError, UnavailableError
from weave_airflow.engines.interface import Address
from weave_airflow.engines.postgres import ENGINE
from weave_airflow.engines.postgres.compiler import PostgresCompiler
from weave_airflow.sql.names import Database

AT = Database("server", ENGINE.dialect, search_path=("public",))
OTHERS = "FROM pg_stat_activity WHERE datname = current_database() AND backend_type = 'client backend' AND pid <> "


@pytest.fixture
def compiler(pg_sales):
    with closing(PostgresCompiler(Address(Connection.from_json(json.dumps(pg_sales.connection), "wh")))) as compiler:
        yield compiler


def test_whatever_the_answer_no_transaction_or_setting_is_left(compiler, pg_sales):
    def is_idle():
        states = pg_sales.run(f"SELECT DISTINCT state {OTHERS} pg_backend_pid()")
        return states == [("idle",)] and compiler._row("SHOW lock_timeout") == ["0"]

    for sql, name in [("SELECT id FROM sales", None), ("SELECT nope FROM sales", "nope"), ("TABLE gone", "gone")] * 2:
        refusal = compiler.prepare(sql, AT)
        assert (refusal and refusal.name, is_idle()) == (name, True)
    assert compiler.prepare("TABLE sales", replace(AT, search_path=("other",))).name == "sales"
    with pytest.raises(UnicodeError):
        compiler.prepare("SELECT '\ud800'", AT)
    with closing(pg_sales.connect()) as holder:
        holder.cursor().execute("BEGIN; LOCK TABLE sales")
        with pytest.raises(LockedError):
            compiler.prepare("TABLE sales", AT)
    assert (compiler.prepare("TABLE sales", AT), is_idle()) == (None, True)


def test_a_statement_whose_transaction_could_not_be_set_up_does_not_pass(compiler):
    with pytest.raises(UnavailableError, match="read-only session"):
        compiler.prepare("TABLE sales", replace(AT, search_path=("",)))


def test_a_statement_does_not_get_the_answer_to_one_that_was_interrupted(compiler):
    with patch.object(compiler, "_answer", side_effect=TimeoutError), pytest.raises(TimeoutError):
        compiler.prepare("TABLE sales", AT)
    with pytest.raises(UnavailableError):
        compiler.prepare("TABLE gone", AT)


@pytest.mark.parametrize("delay", [0, 0.3], ids=["before", "meanwhile"])
def test_a_connection_that_is_ended_is_told_as_closed(compiler, pg_sales, delay):
    ending = threading.Timer(delay, pg_sales.run, [f"SELECT pg_terminate_backend({compiler._wire.backend_pid}, 9000)"])
    with closing(pg_sales.connect()) as holder:
        holder.cursor().execute("BEGIN; LOCK TABLE sales")
        ending.start()
        ending.join(0 if delay else None)
        with pytest.raises(UnavailableError, match="closed the connection"):
            compiler.prepare("TABLE sales", AT)
        ending.join()

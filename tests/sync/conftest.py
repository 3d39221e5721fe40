import io
from argparse import Namespace

import pytest


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    """Gives each test its own reviews and undo steps."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("AIRFLOW_HOME", str(folder))
    return folder


@pytest.fixture(scope="session")
def weave_sync():
    from weave_airflow.cli.sync import sync

    def run(path, *flags):
        out = io.StringIO()
        options = {flag: f"--{flag}" in flags for flag in ("apply", "all", "undo")}
        assert sync(Namespace(path=path, offline=True, dialect="postgres", **options), out) == 0
        return out.getvalue()

    return run

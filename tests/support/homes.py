"""Airflow homes of the tests' own, and commands run in them."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from tests.support.servers import free_port
from weave_airflow.demo.local_airflow import LocalAirflow

ROOT = Path(__file__).parents[2]
# Airflow and Weave again, with dbt, Cosmos and OpenLineage.
INTEGRATIONS = ROOT / ".venv" / "integrations" / "bin"
FAB = "airflow.providers.fab.auth_manager.fab_auth_manager.FabAuthManager"
# Parsing every file twice a minute would take much of a core. One that has changed is still parsed at once.
# With a second process, Airflow keeps a callback that comes while its file is being parsed until the next parse.
SELDOM = {"min_file_process_interval": 180, "parsing_processes": 1}


def new_home(folder, config=None, users=None):
    airflow = LocalAirflow(folder, free_port())
    if "+pymysql" in str(config):
        airflow.env["PYTHONPATH"] = str(Path(__file__).parent / "mysql_driver")
    airflow.configure(config or {}, users or {"admin": "admin"})
    return airflow


def command(airflow, *arguments, status=0, programs=Path(sys.executable).parent, **env):
    """Runs `weave`, `airflow` or `python` as a user would."""
    name, *rest = map(str, arguments)
    found = shutil.which(name, path=programs)
    return _run([found, *rest], status, env=airflow.env | env)


def shell(airflow, script, *programs, cwd=None, status=0, **env):
    """Runs lines as a user would paste them, with those programs on the path too."""
    path = os.pathsep.join([*(str(Path(each).parent) for each in (sys.executable, *programs)), os.environ["PATH"]])
    return _run(["bash", "-eo", "pipefail", "-c", script], status, cwd=cwd, env=airflow.env | env | {"PATH": path})


def _run(arguments, status, **where):
    done = subprocess.run(arguments, capture_output=True, text=True, timeout=600, **where)
    assert done.returncode == status, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def weave_json(airflow, *arguments, status=0, **env):
    return json.loads(command(airflow, "weave", *arguments, "--format", "json", status=status, **env).stdout)


def found(report, **fields):
    return [finding for finding in report["findings"] if all(finding[name] == value for name, value in fields.items())]


def query(airflow, sql):
    with closing(sqlite3.connect(airflow.home / "airflow.db", isolation_level=None)) as database:
        return database.execute(sql).fetchall()


def run_dags(airflow, *runs, **options):
    """Gives the state of each run's tasks."""
    out = airflow.home / "results.json"
    command(airflow, "python", ROOT / "tests" / "e2e" / "run_dags.py", out, *runs, **options)
    return [{task_id: state for task_id, _, state in instances} for _, instances in json.loads(out.read_text())]

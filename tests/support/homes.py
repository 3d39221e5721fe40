"""Airflow homes of the tests' own, and commands run in them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.servers import free_port
from weave_airflow.demo.local_airflow import LocalAirflow

ROOT = Path(__file__).parents[2]


def new_home(folder, config=None, users=None):
    airflow = LocalAirflow(folder, free_port())
    airflow.configure(config or {}, users or {"admin": "admin"})
    return airflow


def command(airflow, *arguments, status=0, **env):
    """Runs `weave`, `airflow` or `python` as a user would."""
    name, *rest = map(str, arguments)
    found = shutil.which(name, path=Path(sys.executable).parent)
    done = subprocess.run([found, *rest], env=airflow.env | env, capture_output=True, text=True, timeout=600)
    assert done.returncode == status, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def weave_json(airflow, *arguments, status=0, **env):
    return json.loads(command(airflow, "weave", *arguments, "--format", "json", status=status, **env).stdout)


def found(report, **fields):
    return [finding for finding in report["findings"] if all(finding[name] == value for name, value in fields.items())]

"""Another package's rule and engine, installed as packages are, and used through the command."""

import json

import pytest

from tests.support.homes import command, found, new_home
from tests.support.manual import blocks
from tests.support.projects import rebuild

ENTRY_POINTS = """
[weave_airflow.rules]
good = acme:RULE
broken = acme:NOTHING
stray = acme:STRAY

[weave_airflow.engines]
good = acme:ENGINE
"""


@pytest.mark.slow
def test_the_manuals_rule_and_engine_are_used_and_what_cannot_be_is_told(project, tmp_path):
    (tmp_path / "acme-1.dist-info").mkdir()
    (tmp_path / "acme-1.dist-info" / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1\n")
    (tmp_path / "acme-1.dist-info" / "entry_points.txt").write_text(ENTRY_POINTS)
    stray = 'import dataclasses\nSTRAY = dataclasses.replace(RULE, id="acme.stray")'
    (tmp_path / "acme.py").write_text("\n".join([*blocks("python", "extending.md"), stray]))
    project.tasks(a=rebuild("tmp_t", "feed"), b=rebuild("u", "tmp_t"))
    arguments = ("weave", "check", project.folder, "--offline", "--format", "json")
    done = command(
        new_home(tmp_path / "home"), *arguments, status=1, PYTHONPATH=str(tmp_path), AIRFLOW_CONN_WH="starrocks://db/dw"
    )
    report = json.loads(done.stdout)
    assert [(f["task_id"], f["evidence"]["table"]) for f in found(report, rule="config.scratch_table")] == [
        ("a", "dw.tmp_t")
    ]
    # Without the engine, the connection's dialect is not known, and so nor are the tables.
    assert [f["answer"] for f in found(report, rule="order.missing")] == ["problem"]
    assert [notice for notice in report["notices"] if "does without" in notice] == [
        "Weave does without the extension acme:NOTHING: importing it raised AttributeError.",
        'Weave does without the rule "acme.stray": its id must be new, have up to 64 characters, and begin with '
        '"config", "order", "runs", "data", "loads", "tables" or "schedule".',
    ]

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.support.homes import ROOT
from tests.support.projects import PLAIN
from weave_airflow.services.check import CheckError, check_path


@pytest.mark.parametrize(
    ("source", "answer", "text"),
    [
        ("x = {}['k']", "problem", "KeyError: 'k'"),
        ("def f(:", "problem", "SyntaxError"),
        ("raise SystemExit(3)", "problem", "SystemExit"),
        ("d = DAG('d', schedule='61 * * * *')", "problem", "61 * * * *"),
        ("from own import nope", "problem", "cannot import name 'nope'"),
        ("import own.nope", "problem", "own.nope"),
        ("from airflow.sdk import Variable; Variable.get('env')", "unchecked", "AIRFLOW_VAR_ENV"),
        ("from airflow.models import Variable; Variable.get('env')", "unchecked", "AIRFLOW_VAR_ENV"),
        ("from airflow.sdk import BaseHook; BaseHook.get_connection('crm')", "unchecked", "AIRFLOW_CONN_CRM"),
        ("import airflow.providers.absent.operators", "unchecked", "Install it"),
        ("try:\n    import absent\nexcept Exception:\n    raise ImportError('ours')", "unchecked", '"absent"'),
        ("import os; os.environ['BUCKET_NAME']", "unchecked", "BUCKET_NAME"),
    ],
)
def test_a_file_that_does_not_import_is_a_finding_and_the_rest_are_judged(project, source, answer, text):
    (project.folder / "own").mkdir()
    (project.folder / "own" / "__init__.py").touch()
    (project.folder / "broken.py").write_text(f"from airflow.sdk import DAG\n{source}\n")
    report = project.tasks(**PLAIN).report(offline=True)
    [finding] = [f for f in report.findings if f.rule == "config.import"]
    assert (finding.answer, text in finding.text) == (answer, True), finding.text
    assert [f.rule for f in report.findings if f.dag_id == "sales" and f.answer == "problem"] == ["order.missing"]
    assert report.dags.total == 2


def test_syntax_that_a_later_python_accepts_is_never_a_problem(project):
    project.write("""EmptyOperator(task_id=f"{"a"}")""")
    assert project.report(offline=True).problems == 0


def test_a_bad_path_or_dialect_is_named(project):
    for path, dialect, text in (
        (project.folder / "nope", None, "does not exist"),
        (project.folder, None, "holds no DAG"),
        (project.folder, "klingon", "is not a dialect"),
    ):
        with pytest.raises(CheckError, match=text):
            check_path(path, offline=True, dialect=dialect)


def test_the_pre_commit_hook_needs_no_database_and_its_sarif_has_files_and_lines(project, tmp_path):
    (project.folder / "broken.py").write_text("from airflow.sdk import DAG\nprint('noise')\n1 / 0\n")
    project.write("\n".join(f"sql({name!r}, {text!r})" for name, text in PLAIN.items()))
    [hook] = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    program, *arguments = shlex.split(hook["entry"])
    command = [Path(sys.executable).parent / program, *arguments, *hook["args"], "--dialect=postgres", "--format=sarif"]
    env = os.environ | {"AIRFLOW_HOME": str(tmp_path / "home")}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
    assert (done.returncode, "Traceback" in done.stderr) == (1, False), done.stderr
    results = json.loads(done.stdout)["runs"][0]["results"]
    places = {
        result["ruleId"]: (place["artifactLocation"]["uri"], place["region"]["startLine"])
        for result in results
        if result["level"] == "error" and (place := result["locations"][0]["physicalLocation"])
    }
    lines = (project.folder / "sales.py").read_text().splitlines()
    reader = next(number for number, line in enumerate(lines, 1) if "sql('b'" in line)
    assert places == {"config.import": ("dags/broken.py", 3), "order.missing": ("dags/sales.py", reader)}
    assert [result["kind"] for result in results if result["ruleId"] == "config.sql"] == ["open", "open"]
    assert not (tmp_path / "home" / "airflow.db").exists()
    assert not list(project.folder.rglob("__pycache__"))

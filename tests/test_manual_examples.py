"""The manual's examples. Those that need a feature's fixtures are among that feature's tests."""

import configparser
import json
import re
import shlex

import pytest
import yaml
from airflow.serialization.serialized_objects import DagSerialization

from tests.support.homes import command, new_home, shell
from tests.support.manual import PAGES, blocks
from tests.support.projects import PLAIN
from tests.support.values import NOW
from weave_airflow.airflow_io.definitions.embedding import stored_events
from weave_airflow.callbacks import on_run_end
from weave_airflow.cli.main import new_parser
from weave_airflow.settings import Settings, read_settings

pytestmark = pytest.mark.e2e


def dag_of(page):
    names = {}
    exec(blocks("python", page)[0], names)
    return names["dag"]


def test_every_link_leads_to_a_file_and_a_heading():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                slugs = [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]
                assert anchor in slugs, (page.name, file, anchor)


@pytest.mark.parametrize("block", blocks("ini"))
def test_the_settings_are_valid(block, configure):
    given = configparser.ConfigParser()
    given.read_string(block)
    configure(**given["weave"])
    settings, faults = read_settings()
    assert faults == ()
    assert [name for name in given["weave"] if getattr(settings, name) == getattr(Settings(), name)] == []


def test_every_command_line_is_one_that_weave_takes():
    lines = [
        line for block in (*blocks("sh"), *blocks("yaml")) for line in re.findall(r"\bweave [a-z][^#|>\n]*", block)
    ]
    [[hook]] = (repo["hooks"] for repo in yaml.safe_load(blocks("yaml", "checking-files.md")[0])["repos"])
    assert len(lines) >= 6
    for arguments in (*(shlex.split(line)[1:] for line in lines), ["check", *hook["args"]]):
        new_parser().parse_args(arguments)


def test_the_callback_is_added_by_hand():
    dag = dag_of("installing.md")
    assert dag.on_success_callback is dag.on_failure_callback is on_run_end


def test_the_event_is_declared():
    [event] = stored_events(DagSerialization.to_dict(dag_of("schedules.md"))["dag"])
    assert (event.job, event.cron, event.timezone) == ("sales-nightly", "0 2 * * *", "Europe/Paris")


def test_the_guarded_load_runs(lite, tmp_path):
    lite.run(
        "CREATE TABLE customers (id integer, email text, name text)",
        "CREATE TABLE crm_customers (id integer, email text, name text, changed_at text)",
        f"INSERT INTO crm_customers VALUES (1, 'a@example.com', 'Ann', '{NOW}'), (2, 'b@example.com', NULL, '{NOW}')",
    )
    airflow = new_home(tmp_path / "airflow")
    (airflow.dags / "master_data.py").write_text(blocks("python", "loads.md")[0])
    airflow.run("db", "migrate")
    command(airflow, "airflow", "dags", "test", "master_data", AIRFLOW_CONN_WH=json.dumps(lite.connection))
    assert lite.run("SELECT name FROM customers") == [("Ann",)]
    assert lite.run("SELECT weave_reason FROM customers_rejects") == [("null_column",)]


def test_the_workflows_step_writes_the_file_that_it_uploads(project, tmp_path):
    project.tasks(**PLAIN)
    *_, check, upload = yaml.safe_load(blocks("yaml", "checking-files.md")[1])["jobs"]["weave"]["steps"]
    shell(new_home(tmp_path / "airflow"), check["run"], cwd=tmp_path, status=1)
    [run] = json.loads((tmp_path / upload["with"]["sarif_file"]).read_text())["runs"]
    assert [result["ruleId"] for result in run["results"] if result["level"] == "error"] == ["order.missing"]

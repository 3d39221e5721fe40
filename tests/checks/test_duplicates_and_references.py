import pytest

from weave_airflow.airflow_io.files.duplicate_dag_ids import search_files

IMPORTS = """
from airflow.providers.standard.operators.trigger_dagrun import TriggerDagRunOperator as Trigger
from airflow.providers.standard.sensors.external_task import ExternalTaskSensor as Wait
LOAD = "INSERT INTO sales SELECT * FROM feed"
"""
TWO = "a, b = sql('a', LOAD), sql('b', LOAD)\n"


def said(project, rule, body):
    project.write("with TaskGroup('g'): EmptyOperator(task_id='done')", "other")
    findings = project.write(IMPORTS + body).said(rule, offline=True)
    assert len({finding.id for finding in findings}) == len(findings)
    return [(f.task_id or "dag") if f.answer == "problem" else "unchecked" for f in findings]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (TWO, ["b"]),
        (TWO + "b >> a", ["a"]),
        (TWO + "sql('c', '  ' + LOAD + ';', retries=3)", ["b", "c"]),
        (TWO + "a >> sql('x', 'INSERT INTO other TABLE feed') >> b", ["b"]),
        (TWO + "task(lambda: 1, task_id='p')() >> [a, b]", ["b"]),
        (TWO + "a >> sql('x', 'UPDATE feed SET amt = 1') >> b", []),
        (TWO + "a >> sql('x', 'TRUNCATE sales') >> b", []),
        (TWO + "sql('x', 'UPDATE feed SET amt = 1') >> b", []),
        (TWO + "a >> Wait(task_id='w', external_dag_id='other') >> b", []),
        (TWO + "a >> task(lambda: 1, task_id='p')() >> b", ["unchecked"]),
        (TWO + "task.branch(lambda: 'a', task_id='fork')() >> [a, b]", []),
        ("sql('a', LOAD); sql('b', LOAD, trigger_rule='one_failed')", []),
        ("sql('a', LOAD); sql('b', LOAD, 'archive')", []),
        ("for n in 'ab': sql(n, LOAD + ' WHERE id = %s', parameters=[n])", []),
        ("for n in 'ab': sql(n, LOAD + \" WHERE k = '{{ params.k }}'\", params={'k': n})", []),
        ("for n in 'ab': sql(n, LOAD + \" WHERE k = '{{ task.task_id }}'\")", []),
        ("sql('a', LOAD + \" WHERE k = 'x y'\"); sql('b', LOAD + \" WHERE k = 'x  y'\")", []),
        ("for n in 'ab': sql(n, 'INSERT INTO audit VALUES (now())')", []),
        ("for n in 'ab': sql(n, 'SELECT 1')", []),
        ("for n in 'ab': Trigger(task_id=n, trigger_dag_id='other', conf={'k': 1})", ["b"]),
        ("for n in 'ab': Trigger(task_id=n, trigger_dag_id='other')", ["b"]),
        ("for n in 'ab': Trigger(task_id=n, trigger_dag_id='other', conf={'k': n})", []),
        ("for n in 'ab': Trigger(task_id=n, trigger_dag_id='other', conf={'k': '{{ ti.xcom_pull() }}'})", []),
        (
            "a, b = (Trigger(task_id=n, trigger_dag_id='other') for n in 'ab'); a >> sql('x', LOAD) >> b",
            [],
        ),
        ("for n in 'abc': TaskGroup(n, group_display_name='Load')", ["dag", "dag"]),
        ("for n in 'ab':\n    with TaskGroup(n): TaskGroup('load')", []),
    ],
)
def test_duplicates(project, body, expected):
    assert said(project, "config.duplicate", body) == expected


def test_one_dag_id_in_two_files(project):
    project.tasks(a="SELECT 1")
    (project.folder / "sales_copy.py").write_text((project.folder / "sales.py").read_text())
    [finding] = project.said("config.duplicate", offline=True)
    assert (finding.answer, finding.dag_id, "sales_copy.py" in finding.text) == ("problem", "sales", True)


def test_a_scan_imports_only_the_files_that_seem_to_share_an_id(tmp_path):
    start = "from airflow.sdk import DAG, dag\n"
    files = {
        "one.py": 'DAG_ID = "sales"\na = DAG(DAG_ID)\nb = DAG("stock")\nc = DAG("rates")',
        "two.py": "@dag(schedule=None)\ndef sales(): ...\nsales()",
        "only_mentions.py": 'if False:\n    DAG(dag_id="stock")',
        "broken.py": 'DAG("rates")\n1 / 0',
        "alone.py": f'open({str(tmp_path / "ran")!r}, "w")\nd = DAG("alone")\ntrigger_dag_id = "sales"',
    }
    for name, source in files.items():
        (tmp_path / name).write_text(start + source)
    search = search_files({"dags": tmp_path})
    assert (search.confirmed, search.suspected) == ({"sales": ("one.py", "two.py")}, {"rates": ("broken.py", "one.py")})
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("Trigger(task_id='a', trigger_dag_id='other')", []),
        ("Trigger(task_id='a', trigger_dag_id='nope')", ["a"]),
        ("Trigger(task_id='a', trigger_dag_id='{{ params.d }}', params={'d': 'nope'})", ["a"]),
        ("Trigger(task_id='a', trigger_dag_id='{{ dag_run.conf.d }}')", ["unchecked"]),
        ("Trigger.partial(task_id='a').expand(trigger_dag_id=['other', 'nope'])", ["a"]),
        ("Trigger.partial(task_id='a').expand(trigger_dag_id=sql('x', LOAD).output)", ["unchecked"]),
        ("Wait(task_id='a', external_dag_id='other', external_task_id='g.done')", []),
        ("Wait(task_id='a', external_dag_id='other', external_task_group_id='g')", []),
        ("Wait(task_id='a', external_dag_id='other', external_task_ids=['done', 'g.done', 'x'])", ["a", "a"]),
        ("Wait(task_id='a', external_dag_id='other', external_task_group_id='h')", ["a"]),
        ("Wait(task_id='a', external_dag_id='nope')", ["a"]),
    ],
)
def test_references(project, body, expected):
    assert said(project, "config.reference", body) == expected


def test_a_dag_that_may_be_in_a_file_that_did_not_import_is_not_called_missing(project):
    (project.folder / "broken.py").write_text("import airflow  # dag\n1 / 0")
    assert said(project, "config.reference", "Trigger(task_id='a', trigger_dag_id='nope')") == ["unchecked"]

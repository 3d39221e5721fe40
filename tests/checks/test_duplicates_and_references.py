from tests.checks.cases.configuration import IMPORTS
from weave_airflow.airflow_io.files.duplicate_dag_ids import search_files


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


def test_a_dag_that_may_be_in_a_file_that_did_not_import_is_not_called_missing(project):
    (project.folder / "broken.py").write_text("import airflow  # dag\n1 / 0")
    project.write(IMPORTS + "Trigger(task_id='a', trigger_dag_id='nope')")
    assert [finding.answer for finding in project.said("config.reference", offline=True)] == ["unchecked"]

import pytest
from airflow.sdk import DAG, BaseOperator
from airflow.serialization.serialized_objects import DagSerialization

from weave_airflow.airflow_io.definitions.live import read_dag
from weave_airflow.airflow_io.definitions.stored import read_stored
from weave_airflow.model.definition import NamedTable, SqlText, Use


class Copy(BaseOperator):
    weave_map = {"sql": "source", "replaces": "target", "appends_if": "append"}  # noqa: RUF012
    template_fields = ("weave_map", "conn_id", "source", "target", "append")

    def __init__(self, *, source, target, append=False, **more):
        super().__init__(**more)
        self.conn_id, self.source, self.target, self.append = "wh", source, target, append


def stored(dag):
    return read_stored("d", DagSerialization.to_dict(dag)["dag"], {})


@pytest.mark.parametrize("read", [stored, lambda dag: read_dag(dag, {})], ids=["stored", "live"])
def test_an_operator_says_which_of_its_fields_hold_tables(read):
    with DAG("d") as dag:
        Copy(task_id="a", source="SELECT 1", target="t")
        Copy(task_id="b", source=stored, target="t", append=True)
    works = {task.task_id: task.definition for task in read(dag).tasks}
    assert works["a"].scripts[0].steps == (SqlText("SELECT 1"), NamedTable(Use.REPLACES, "t", own=True))
    assert (works["a"].scripts[0].conn_id, works["a"].incomplete_reason, works["a"].in_house) == ("wh", None, False)
    assert works["b"].scripts[0].steps == (NamedTable(Use.APPENDS, "t", own=True),)
    assert '"source"' in works["b"].incomplete_reason

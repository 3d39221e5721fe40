import codecs
from functools import partial

import pytest

from tests.sync.dag_files import added_lines, dags_in, edges_in, source
from weave_airflow.checks.order.suggestions import Edge
from weave_airflow.sync.patching.patcher import make_patch
from weave_airflow.sync.patching.trial import Trial

CURRENT_DAG = [
    "    from airflow.sdk.definitions._internal.contextmanager import DagContext",
    "    this_dag = DagContext.get_current()",
]

# The DAG "d" lacks a >> b. Each case is a file, and the lines that a person would add to it.
STYLES = {
    "with DAG": (
        """
        with DAG("d"):
            load = Op(task_id="a")
            report = Op(task_id="b")
        """,
        ["    load >> report"],
    ),
    "dag = DAG": (
        """
        dag = DAG("d")
        load = Op(task_id="a", dag=dag)
        report = Op(task_id="b", dag=dag)

        if __name__ == "__main__":
            dag.test()
        """,
        ["load >> report"],
    ),
    "TaskFlow, ending in a return": (
        """
        @dag
        def d():
            @task
            def a(): ...

            @task
            def b(x): ...

            first, second = a(), b.expand(x=[1, 2])
            return None

        d()
        """,
        ["    first >> second"],
    ),
    "TaskFlow with one name, and that of a function": (
        """
        @task
        def a(): ...

        @task
        def b(): ...

        @dag
        def d():
            first = a()
            b()

        d()
        """,
        ['    first >> first.operator.dag.get_task("b")'],
    ),
    "no name for a task": (
        """
        with DAG("d") as pipeline:
            Op(task_id="a")
            Op(task_id="b")
        """,
        ['    pipeline.get_task("a") >> pipeline.get_task("b")'],
    ),
    "no name for anything": (
        """
        @dag
        def d():
            Op(task_id="a")
            Op(task_id="b")

        d()
        """,
        [*CURRENT_DAG, '    this_dag.get_task("a") >> this_dag.get_task("b")'],
    ),
    "groups": (
        """
        with DAG("d") as dag:
            with TaskGroup("g", prefix_group_id=False):
                load = Op(task_id="a")

            @task_group(prefix_group_id=False)
            def h():
                report = Op(task_id="b")

            h()
        """,
        ['    load >> dag.get_task("b")'],
    ),
    "a loop, whose variable is left on the last task": (
        """
        with DAG("d") as dag:
            for name in "ab":
                step = Op(task_id=name)
        """,
        ['    dag.get_task("a") >> dag.get_task("b")'],
    ),
    "a dict of tasks": (
        """
        with DAG("d"):
            steps = {name: Op(task_id=name) for name in "ab"}
        """,
        ['    steps["a"] >> steps["b"]'],
    ),
    "a name that is used again": (
        """
        with DAG("d") as dag:
            a = Op(task_id="a")
            b = Op(task_id="b")
            a = Op(task_id="c")
        """,
        ['    dag.get_task("a") >> b'],
    ),
    "two DAGs with the same names": (
        """
        with DAG("d") as dag:
            load, report = Op(task_id="a"), Op(task_id="b")
        with DAG("e") as dag:
            load, report = Op(task_id="a"), Op(task_id="b")
        """,
        ["    load >> report"],
    ),
    "DAGs made in a loop": (
        """
        for name in "cde":
            with DAG(name) as dag:
                load, report = Op(task_id="a"), Op(task_id="b")
        """,
        ['        if dag.dag_id == "d":', "            load >> report"],
    ),
    "@dag in a loop": (
        """
        for name in "cde":
            @dag(dag_id=name)
            def made():
                load, report = Op(task_id="a"), Op(task_id="b")
            made()
        """,
        ['        if load.dag.dag_id == "d":', "            load >> report"],
    ),
    "a factory, which another file may call too": (
        """
        def make(name):
            dag = DAG(name)
            for task_id in "ab":
                Op(task_id=task_id, dag=dag)
            return dag

        globals()["made"] = make("d")
        """,
        ['    if dag.dag_id == "d":', '        dag.get_task("a") >> dag.get_task("b")'],
    ),
    "tasks made in the return": (
        """
        @dag
        def d():
            return [Op(task_id="a"), Op(task_id="b")]

        pipeline = d()
        """,
        ['pipeline.get_task("a") >> pipeline.get_task("b")'],
    ),
    "later code that goes by the dependencies": (
        """
        with DAG("d") as dag:
            load, report = Op(task_id="a"), Op(task_id="b")
        dag.leaves >> Op(task_id="end", dag=dag)
        """,
        ["load >> report"],
    ),
    "fields that differ on every load": (
        """
        import uuid

        with DAG("d", doc_md=str(uuid.uuid4())):
            load, report = Op(task_id="a"), sql("b", f"SELECT '{uuid.uuid4()}'")
        """,
        ["    load >> report"],
    ),
}

PLAIN = source("""
    # café
    with DAG("d") as dag:
        load  =  Op( task_id="a" )  # kept
        report = Op(task_id="b")
""")
PATCHED = PLAIN + "\n    load >> report\n"

FORMS = {
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "a byte-order mark": lambda text: codecs.BOM_UTF8 + text.encode(),
    "a coding cookie": lambda text: f"# -*- coding: latin-1 -*-\n{text}".encode("latin-1"),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "two spaces": lambda text: text.replace("    ", "  ").encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "CRLF and no final newline": lambda text: text.rstrip().replace("\n", "\r\n").encode(),
    "mixed line ends": lambda text: text.replace("kept\n", "kept\r\n").encode(),
    "a form feed": lambda text: text.replace("# café", "\f\n# café").encode(),
    "a closing comment": lambda text: f"{text}\n# The end.\n\n".encode(),
}


@pytest.fixture
def file(tmp_path):
    return tmp_path / "pipeline.py"


def patch_of(file, contents, *edges):
    file.write_bytes(contents)
    patch = make_patch(Trial(file, partial(dags_in, file)), contents, edges or [Edge("d", "a", "b")])
    assert file.read_bytes() == contents
    return patch


@pytest.mark.parametrize(("body", "lines"), STYLES.values(), ids=STYLES)
def test_a_patch_adds_the_lines_a_person_would_and_only_the_one_edge(file, body, lines):
    patch = patch_of(file, source(body).encode())
    assert patch.unsafe == {}
    assert added_lines(source(body), patch.after.decode()) == lines
    before = edges_in(file)
    file.write_bytes(patch.after)
    assert edges_in(file) == before | {("d", "a", "b")}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_a_patch_is_written_in_the_form_of_its_file(file, form):
    assert patch_of(file, form(PLAIN)).after == form(PATCHED)


def test_a_guard_takes_the_indentation_line_ends_and_quotes_of_its_file(file):
    text = "from airflow.sdk import DAG, BaseOperator as Op\nfor n in 'de':\n\twith DAG(n) as dag:\n"
    text += "\t\tOp(task_id='a'), Op(task_id='b')\n"
    added = "\n\t\tif dag.dag_id == 'd':\n\t\t\tdag.get_task('a') >> dag.get_task('b')\n"
    assert patch_of(file, FORMS["CRLF"](text)).after == FORMS["CRLF"](text + added)


def test_an_id_that_the_encoding_lacks_is_escaped(file):
    text = source(r"""
        with DAG("d") as dag:
            Op(task_id="\u0436"), Op(task_id="b")
    """)
    patch = patch_of(file, FORMS["a coding cookie"](text), Edge("d", "ж", "b"))
    assert patch.after.endswith(rb'dag.get_task("\u0436") >> dag.get_task("b")' + b"\n")


def test_each_dag_of_a_loop_gets_its_own_edges(file):
    edges = [Edge("c", "a", "b"), Edge("e", "b", "a")]
    file.write_bytes(patch_of(file, source(STYLES["DAGs made in a loop"][0]).encode(), *edges).after)
    assert edges_in(file) == {("c", "a", "b"), ("e", "b", "a")}


def test_the_file_is_verified_under_its_own_name_and_nothing_is_written_beside_it(file):
    (file.parent / "tasks.txt").write_text("a b")
    text = source("""
        from pathlib import Path

        with DAG(Path(__file__).stem) as dag:
            for name in Path(__file__).resolve().with_name("tasks.txt").read_text().split():
                Op(task_id=name)
    """)
    assert patch_of(file, text.encode(), Edge("pipeline", "a", "b")).unsafe == {}
    assert {path.name for path in file.parent.iterdir()} == {"pipeline.py", "tasks.txt"}


@pytest.mark.parametrize(
    ("later", "why"),
    [
        ("dag.leaves >> Op(task_id='end', dag=dag)", "other dependencies would change with them"),
        ("[Op(task_id=f'after_{t.task_id}', dag=dag) for t in dag.leaves]", "the file then makes other DAGs or tasks"),
        ("dag.doc_md = str(len(dag.leaves))", '"doc_md" of "d" would change with them'),
    ],
)
def test_a_patch_that_would_change_anything_else_is_not_kept(file, later, why):
    text = source(f"""
        with DAG("d") as dag:
            Op(task_id="a"), Op(task_id="b")
        {later}
        del dag
    """)
    patch = patch_of(file, text.encode())
    assert (patch.after, patch.added, patch.unsafe) == (text.encode(), (), {"d": why})


def test_a_dag_with_no_safe_patch_does_not_hold_back_the_others(file):
    text = source("""
        with DAG("d"):
            a, b = Op(task_id="a"), Op(task_id="b")
            b >> a
        with DAG("e"):
            a, b = Op(task_id="a"), Op(task_id="b")
    """)
    patch = patch_of(file, text.encode(), Edge("d", "a", "b"), Edge("e", "a", "b"))
    assert (patch.added, list(patch.unsafe)) == ((Edge("e", "a", "b"),), ["d"])
    file.write_bytes(patch.after)
    assert edges_in(file) == {("d", "b", "a"), ("e", "a", "b")}

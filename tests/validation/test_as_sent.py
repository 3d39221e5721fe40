"""config.sql judges what the driver will really be sent, in the transaction and the run that it will really have."""

import subprocess

import pytest
from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator

from tests.support.servers import Postgres, program
from tests.validation.test_compile import assert_verdicts, verdicts

SENT = {
    "postgres": [
        ("VACUUM sales", {}),
        ("VACUUM sales", {"autocommit": True}),
        ("SELECT 1; VACUUM sales", {"autocommit": True}),
        ("SELECT 1; VACUUM sales", {"autocommit": True, "split_statements": True}),
        (["BEGIN", "VACUUM sales"], {"autocommit": True}),
        ("create index concurrently i on sales (day)", {}),
        ("ANALYZE sales; SELECT 'VACUUM'", {}),
        ("SELECT id FROM sales WHERE day::text LIKE 'a%' AND id = %(n)s", {"parameters": {"n": 1}}),
        ("SELECT id FROM sales WHERE day::text LIKE '%sa' AND id = %(n)s", {"parameters": {"n": 1}}),
        ("SELECT id FROM sales WHERE day::text LIKE 'a%%' AND id = %(n)s", {"parameters": {"n": 1}}),
        ("SELECT id FROM sales WHERE day::text LIKE 'a%'", {}),
        ("SELECT id FROM sales WHERE id = %(m)s", {"parameters": {"n": 1}}),
        ("SELECT id FROM sales WHERE id IN (%s, %s)", {"parameters": [1]}),
        ("SELECT id FROM sales /* 5% */ WHERE id = %s", {"parameters": [1]}),
        ("SELECT id FROM sales /* 5% */ WHERE id = %s", {"parameters": [1], "split_statements": True}),
        ("\ufeffSELECT 1", {}),
        ("SELECT '\ufeff'", {}),
        ("q/load.SQL", {}),
    ],
    "sqlite": [
        ("\ufeffSELECT 1", {}),
        ("SELECT 1; SELECT 2", {}),
        ("SELECT 1; -- done", {}),
        ("SELECT 1; SELECT 2", {"split_statements": True}),
    ],
}


@pytest.mark.parametrize("warehouse", SENT, indirect=True)
def test_a_task_is_a_problem_exactly_when_airflows_operator_fails(project, warehouse):
    failed, unsplit = {}, {"split_statements": None}
    cases = {f"t{n}": (text, unsplit | more) for n, (text, more) in enumerate(SENT[warehouse.dialect])}
    for name, (text, more) in cases.items():
        try:
            SQLExecuteQueryOperator(task_id=name, conn_id="wh", sql=text, **more).execute({})
        except Exception:  # noqa: BLE001
            failed[name] = "problem"
    project.write("\n".join(f"sql({name!r}, {text!r}, **{more!r})" for name, (text, more) in cases.items()))
    assert 0 < len(failed) < len(cases)
    assert_verdicts(project, **failed)


@pytest.mark.parametrize("offline", [False, True])
def test_a_byte_order_mark_is_named_also_in_an_included_file(project, pg_sales, offline):
    (project.folder / "marked.sql").write_text("SELECT id FROM sales\r\n", "utf-8-sig")
    (project.folder / "outer.sql").write_text("SELECT 1;\n{% include 'marked.sql' %}")
    (project.folder / "macros.sql").write_text("{% macro one() %}1{% endmacro %}", "utf-8-sig")
    project.tasks(a="marked.sql", b="outer.sql", c="{% import 'macros.sql' as m %}SELECT {{ m.one() }}")
    problems = {f.task_id: f.text for f in project.said("config.sql", offline=offline) if f.answer == "problem"}
    assert {task: "byte-order mark" in text for task, text in problems.items()} == {"a": True, "b": True}


def test_a_run_that_an_asset_starts_has_no_date(project, pg_sales):
    body = """
        sql("bare", "SELECT '{{ ds }}'")
        sql("guarded", "SELECT 1 {% if ds is defined %}, '{{ ds }}'{% endif %}")
        sql("default", "SELECT '{{ logical_date | default(dag_run.run_after) | ds }}'")
        sql("either", "SELECT '{{ (dag_run.logical_date or dag_run.run_after) | ds }}'")
    """
    assert_verdicts(project.write(body, arguments="schedule=[Asset('feed')]"), bare="problem: an asset starts")
    assert_verdicts(project.write(body, arguments="schedule='@daily'"))


def test_a_name_that_airflow_3_removed_is_a_problem_unless_the_dag_supplies_it(project, pg_sales):
    body = """sql("a", "SELECT '{{ yesterday_ds }}'")"""
    assert_verdicts(project.write(body), a="problem: {{ macros.ds_add(ds, -1) }}")
    assert_verdicts(project.write(body, arguments="user_defined_macros={'yesterday_ds': 'x'}"), a="unchecked")


@pytest.mark.parametrize("dialect", ["postgres", "bigquery", None])
def test_offline_what_no_engine_takes_is_a_problem(project, dialect):
    wrong = ["SELEC p.category,, FROM p", "SELECT a,, b FROM p", "SELECT (a FROM p", "SELECT 1; INSRET INTO p TABLE q"]
    right = ["SELECT ',,', \"a,,b\", `(` FROM p -- ,, (", "SEL a FROM p", "SELECT a, FROM p", "SELECT 'a\\',,' FROM p"]
    right += ["SELECT 1 # ,,", "SET x = a,,b", "DECLARE x INT64", "REPLACE INTO p SELECT $$,,$$", "DETACH x", "RESET a"]
    project.tasks(**{f"t{n}": text for n, text in enumerate(wrong + right)})
    found = project.said("config.sql", offline=True, dialect=dialect)
    assert {f.task_id for f in found if f.answer == "problem"} == {f"t{n}" for n in range(len(wrong))}


def test_code_that_changes_the_sql_first_makes_it_unchecked(project, pg_sales):
    project.write(
        """
        def helper(task): task.sql = "SELECT 1"
        def rewrite(context): helper(context["task"])
        class Own(SQLExecuteQueryOperator):
            def pre_execute(self, context): self.sql = self.sql.replace("@t", "sales")
        sql("hook", "SELECT 1 FROM sales", pre_execute=rewrite)
        sql("callback", "SELECT * FROM @t", on_execute_callback=rewrite)
        Own(task_id="own", conn_id="wh", sql="SELECT * FROM @t")
        SQLExecuteQueryOperator.partial(task_id="mapped", conn_id="wh", pre_execute=rewrite).expand(sql=["@t"])
        sql("unseen", "SELECT * FROM @t", pre_execute=lambda context: context["task"].__dict__.update(sql="SELECT 1"))
        sql("harmless", "SELECT 1 FROM sales", pre_execute=print)
        sql("told", "SELECT nope FROM sales", on_execute_callback=lambda context: print(context["task"].sql))
        """
    )
    changed = dict.fromkeys(("hook", "callback", "own", "mapped"), "unchecked: changes what it sends")
    assert_verdicts(project, unseen="unchecked: pre_execute hook may", told="problem: nope", **changed)


def test_a_column_that_code_upstream_may_add_is_unchecked(project, warehouse):
    edges = "task(lambda: 1, task_id='python')() >> after; before >> task(lambda: 1, task_id='later')()"
    project.tasks(edges, after="SELECT added FROM sales", before="SELECT added FROM sales")
    assert_verdicts(project, after='unchecked: "python", which runs earlier', before="problem: added")


def test_a_table_is_created_in_the_first_schema_of_the_path_that_exists(project, pg_sales):
    pg_sales.run(f"ALTER DATABASE {pg_sales.connection['schema']} SET search_path = absent, public")
    project.tasks(
        "a >> [b, c]",
        a="CREATE TABLE t AS SELECT id FROM feed",
        b="SELECT id FROM public.t",
        c="SELECT nope FROM public.t",
        d="CREATE SCHEMA own; SET search_path = own, public; CREATE TABLE u (id int); SELECT id FROM own.u",
    )
    assert_verdicts(project, c="problem: nope")


def test_grouping_by_a_key_that_the_run_adds_is_no_problem(project, pg_sales):
    pg_sales.run("CREATE TABLE t (id int, name text)", "CREATE TABLE u (id int, name text)")
    project.tasks(
        "key >> later",
        key="ALTER TABLE t ADD PRIMARY KEY (id); SELECT id, name FROM t GROUP BY id",
        later="SELECT id, name FROM t GROUP BY id",
        other="SELECT id, name FROM u GROUP BY id",
    )
    assert_verdicts(project, key="unchecked: primary key", later="unchecked: primary key", other="problem")


@pytest.mark.slow
def test_a_server_that_speaks_german_gives_the_same_answers(project, pg_sales, monkeypatch):
    project.tasks(
        "task(lambda: 1, task_id='python')() >> made",
        made="SELECT * FROM made_by_python",
        table="SELECT * FROM public.Nope",
        column="UPDATE sales s SET amt = s.nope",
        alias="SELECT x.id FROM sales",
        wider="ALTER TABLE sales ADD n int; INSERT INTO sales SELECT *, 1 FROM feed",
        unclosed="SELECT 'sesame FROM sales",
        keyed="INSERT INTO feed (id) VALUES (1) ON CONFLICT ON CONSTRAINT u DO NOTHING",
    )

    def answers():
        found = project.said("config.sql")
        assert "sesame" not in repr(found)
        return {f.task_id: (f.answer, f.evidence.get("cause")) for f in found}

    english = answers()
    with Postgres() as german:
        locales = german.folder / "locales"
        locales.mkdir()
        subprocess.run([program("localedef"), "-i", "de_DE", "-f", "UTF-8", locales / "de_DE.UTF-8"], check=True)
        with german.connect() as connection:
            connection.execute("CREATE TABLE feed (id integer, amt numeric, day date); CREATE TABLE sales (LIKE feed)")
        german.crash()
        monkeypatch.setenv("LOCPATH", str(locales))
        german.start("-c lc_messages=de_DE.UTF-8")
        pg_sales.define(port=german.port, schema="postgres")
        assert "existiert nicht" in verdicts(project)["table"]
        assert answers() == english
    assert (english["made"][0], english["column"][1]) == ("unchecked", 'the column "nope" is missing on "wh"')


@pytest.mark.parametrize("warehouse", ["mysql"], indirect=True)
@pytest.mark.parametrize(
    ("extra", "words"),
    [
        ({"ssl_mode": "REQUIRED"}, "offers no TLS"),
        ({"ssl_mode": "verify_identity"}, "could not be reached"),
        ({"ssl": '{"cipher": "AES256-SHA"}'}, "offers no TLS"),
        ({"ssl": {"capath": "/certificates"}}, "cannot honour its connection's ssl_capath"),
        ({"ssl_mode": "REQUIRD"}, "cannot honour its connection's ssl_mode"),
        ({"ssl_mode": "PREFERRED"}, None),
        ({"ssl_mode": "DISABLED"}, None),
    ],
)
def test_a_connections_security_options_hold_for_weaves_own(project, warehouse, extra, words):
    warehouse.define(extra=extra)
    assert_verdicts(project.tasks(a="SELECT id FROM sales"), **({"a": f"unchecked: {words}"} if words else {}))

"""Which tables a task reads and writes, for each way of giving its SQL."""

import json

import pytest
from airflow.serialization.serialized_objects import DagSerialization
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from openlineage_sql import parse as openlineage_parse

from tests.support.values import dialect_of
from weave_airflow.airflow_io.definitions.live import read_dag
from weave_airflow.airflow_io.definitions.stored import read_stored
from weave_airflow.airflow_io.files.loading import load_files
from weave_airflow.engines.connections import Warehouses
from weave_airflow.engines.registry import engine_named
from weave_airflow.lineage.analyser import Analyser
from weave_airflow.model.definition import Use
from weave_airflow.settings import settings as weave_settings
from weave_airflow.sql.redacting import marked
from weave_airflow.sql.script import read_script


def load(project):
    loaded = load_files(project.folder, project.folder)
    assert loaded.failures == []
    [dag] = loaded.dags
    return dag


def as_stored(dag):
    stored = json.loads(json.dumps(DagSerialization.to_dict(dag)))["dag"]
    return read_stored(dag.dag_id, stored, weave_settings().operators)


def tables(project, task_id="a"):
    """As a scan finds them, from Airflow's stored copy, which must give what `weave check` reads from the file."""
    dag = load(project)
    stored = as_stored(dag)
    if weave_settings().policy:
        assert stored == read_dag(dag, weave_settings().operators)
    analysed = Analyser(Warehouses((), offline=True, fallback=engine_named("postgres"))).analyse(stored)
    [found] = [task.analysis.tables for task in analysed.tasks if task.task_id == task_id]
    uses = {use.value: sorted(t.label.removeprefix("public.") for t in getattr(found, use.value)) for use in Use}
    return {use: names for use, names in uses.items() if names} | (
        {"incomplete": found.incomplete_reason} if found.incomplete_reason else {}
    )


LONG = "INSERT INTO sales SELECT " + "1 + " * 5 + "-- " + "x" * 20_000 + "\n1 FROM feed"
FEED_TO_SALES = {"reads": ["feed"], "appends": ["sales"]}
IN_HOUSE = """
class Loader(BaseOperator):
    template_fields = ("target",)
    def __init__(self, query=None, sql=None, target=None, warehouse="wh", **more):
        super().__init__(**more)
        self.query, self.sql, self.target, self.warehouse = query, sql, target, warehouse
    def execute(self, context): ...
"""


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("TRUNCATE a, b; DROP TABLE c, d", {"clears": ["a", "b"], "drops": ["c", "d"]}),
        ("DELETE FROM s WHERE d = 1; INSERT INTO s SELECT * FROM f", {"reads": ["f"], "appends": ["s"]}),
        ("DROP TABLE s; CREATE TABLE s (a int)", {"clears": ["s"]}),
        (
            "CREATE TABLE w AS TABLE f; INSERT INTO s TABLE w; DROP TABLE w",
            {"reads": ["f"], "appends": ["s"], "drops": ["w"]},
        ),
        (
            "ALTER TABLE dim RENAME TO dim_old; ALTER TABLE dim_new RENAME TO dim; DROP TABLE dim_old",
            {"reads": ["dim_new"], "replaces": ["dim"], "drops": ["dim_old"]},
        ),
        ("WITH m AS (DELETE FROM q RETURNING *) INSERT INTO s TABLE m", {"appends": ["s"], "clears": ["q"]}),
        ("MERGE INTO s USING f ON s.a = f.a WHEN MATCHED THEN UPDATE SET b = 1", {"reads": ["f"], "appends": ["s"]}),
        ("SELECT * INTO s FROM f, generate_series(1, 2) FOR UPDATE OF f", {"reads": ["f"], "replaces": ["s"]}),
        ("COPY s FROM '/x'; COPY (TABLE f) TO '/y'", {"reads": ["f"], "appends": ["s"]}),
        ("CREATE TEMP TABLE w AS TABLE f; TABLE w; CREATE INDEX ON w (a)", {"reads": ["f"]}),
        ("CREATE TABLE s (a int REFERENCES f (a)); GRANT ALL ON s TO x; VACUUM s", {}),
        ("SELECT make_report()", {"incomplete": "it calls the function make_report, whose tables Weave cannot see"}),
        ("CREATE TEMP VIEW v AS TABLE f; INSERT INTO s TABLE v", {"reads": ["f"], "appends": ["s"]}),
        ("CREATE VIEW v AS TABLE g; INSERT INTO s TABLE f", {"reads": ["f"], "appends": ["s"]}),
        ("CALL refresh()", {"incomplete": "Weave cannot follow its CALL statement"}),
        ("SELECT refresh_all()", {"incomplete": "it calls the function refresh_all, whose tables Weave cannot see"}),
    ],
)
def test_statements_add_up_to_what_the_task_does(project, text, expected):
    assert tables(project.tasks(a=text)) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("sql('a', ['TRUNCATE sales', 'INSERT INTO sales TABLE feed'])", {"reads": ["feed"], "replaces": ["sales"]}),
        (f"sql('a', {LONG!r})", FEED_TO_SALES),
        (f"sql('a', ['SELECT 1', {LONG!r}])", FEED_TO_SALES),
        (
            """sql('a', "INSERT INTO {{ params.target }} SELECT * FROM feed WHERE day = '{{ macros.ds_add(ds, 1) }}'",
                params={'target': 'sales'})""",
            FEED_TO_SALES,
        ),
        (
            "sql('a', '{% for t in params.all %}TABLE {{ t }};{% endfor %}', params={'all': ['x', 'y']})",
            {"reads": ["x", "y"]},
        ),
        ("sql('a', 'TABLE {{ var.value.source }}; TABLE {{ var.json.more.name }}')", {"reads": ["feed", "late"]}),
        ("sql('a', 'INSERT INTO sales {% include \"part.sql\" %}')", FEED_TO_SALES),
        ("SQL.partial(task_id='a', conn_id='wh').expand(sql=['TABLE x', 'part.sql'])", {"reads": ["feed", "x"]}),
        (
            "SQL.partial(task_id='a', sql='TABLE {{ params.t }}').expand(params=[{'t': 'x'}, {'t': 'y'}])",
            {"reads": ["x", "y"]},
        ),
        ("SQL.partial(task_id='a', conn_id='wh').expand_kwargs([{'sql': 'TABLE x'}])", {"reads": ["x"]}),
        (
            "SQL.partial(task_id='a', conn_id='wh', sql='TABLE x').expand(parameters=sql('b', 'TABLE y').output)",
            {"reads": ["x"]},
        ),
        (IN_HOUSE + "Loader(task_id='a', sql='INSERT INTO sales TABLE feed')", FEED_TO_SALES),
        (
            "from airflow.providers.common.sql.operators.generic_transfer import GenericTransfer\n"
            "GenericTransfer(task_id='a', sql='TABLE feed', source_conn_id='src', destination_conn_id='wh', "
            "destination_table='sales', preoperator='TRUNCATE sales')",
            {"reads": ["feed"], "replaces": ["sales"]},
        ),
        (
            "from airflow.providers.common.sql.operators.sql import SQLInsertRowsOperator\n"
            "SQLInsertRowsOperator(task_id='a', conn_id='wh', schema='stg', table_name='sales', rows=[(1,)])",
            {"appends": ["stg.sales"]},
        ),
        (
            "task(lambda: 1, task_id='a', inlets=[Asset('postgres://h/dw/public/feed')], "
            "outlets=[Asset('postgres://h/dw/public/sales'), Asset('s3://bucket/x')])()",
            FEED_TO_SALES,
        ),
    ],
)
def test_each_way_of_giving_sql_is_followed(project, monkeypatch, body, expected):
    monkeypatch.setenv("AIRFLOW_VAR_SOURCE", "feed")
    monkeypatch.setenv("AIRFLOW_VAR_MORE", '{"name": "late"}')
    (project.folder / "part.sql").write_text("SELECT * FROM feed")
    assert tables(project.write(f"SQL = SQLExecuteQueryOperator\n{body}")) == expected


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("sql('a', 'TABLE {{ ti.xcom_pull(\"b\") }}')", "ti.xcom_pull, which is known only at run time"),
        ("sql('a', 'TABLE {{ dag_run.conf.get(\"t\", \"x\") }}')", "dag_run.conf"),
        ("sql('a', '{% if dag_run %}TABLE x{% endif %}')", "dag_run"),
        ("sql('a', 'TABLE {{ var.value.unset }}')", 'the Variable "unset"'),
        ("sql('a', 'TABLE {{ params.t }}', params={'t': Param(None)})", 'the param "t"'),
        ("sql('a', '{% if ds < \"2000\" %}TABLE x{% endif %}')", "no statement"),
        ("sql('a', 'SELECT 1 \\0 FROM x')", "NUL"),
        ("sql('a', 'TABLE {{ own_macro() }}')", "own_macro"),
        ("sql('a', 'TABLE {{ ds | own_filter }}')", "own_filter"),
        ("sql('a', '{{ ds.__class__.__mro__ }}')", "SecurityError"),
        ("sql('a', sql('b', 'TABLE x').output)", "its SQL is known only at run time"),
        ("sql('a', 'TABLE x', '{{ ti.xcom_pull() }}')", "its connection or database"),
        ("SQLExecuteQueryOperator.partial(task_id='a').expand(sql=sql('b', 'TABLE x').output)", "run time"),
        (
            "SQLExecuteQueryOperator.partial(task_id='a', sql='TABLE x').expand_kwargs(sql('b', 'TABLE y').output)",
            "run time",
        ),
        (IN_HOUSE + "Loader(task_id='a', sql='SELECT * FROM feed')", "in-house operator"),
        (IN_HOUSE + "Loader(task_id='a', sql='INSERT INTO {target} TABLE feed')", "placeholders"),
        (IN_HOUSE + "Loader(task_id='a', sql='queries/load.sql')", "reads by itself"),
        ("task(lambda: 1, task_id='a', outlets=[Asset('postgres://h/dw/public/sales')])()", "no SQL"),
        ("sql('a', 'SELECT ' + '1, ' * 400_000 + '1')", "over the limit of 1,000,000 characters"),
        ("sql('a', 'SELECT ' + '(' * 5000 + '1' + ')' * 5000)", "nested deeper"),
        ("sql('a', 'SELECT ' + 'CASE WHEN a THEN ' * 3000 + '1' + ' END' * 3000)", "nested too deeply"),
        (
            "sql('a', '{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}')",
            "did not finish",
        ),
        ("sql('a', '{% for a in range(99999) %}{% for b in range(99999) %}{{ ds }}{% endfor %}{% endfor %}')", "its "),
        ("sql('a', '{% set l = [1] %}{% for a in l %}{% do l.append(1) %}{% endfor %}')", "did not finish"),
        ("sql('a', '{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}')", "RecursionError"),
        ("sql('a', '{{ 9 ** (9 ** 9) }}')", "too large"),
        ("sql('a', '{{ params.p }}' * 200, params={'p': 'x' * 9999})", "over the limit of 1,000,000 characters"),
        ("sql('a', '{{ ds * 9999999999 }}')", "too large"),
        (
            "sql('a', '{% set n = namespace(s=ds) %}{% for a in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}')",
            "too large",
        ),
        ("sql('a', '{{ macros.time.sleep(999) }}')", "does not have"),
    ],
)
def test_what_cannot_be_followed_says_why(project, body, reason):
    assert reason in tables(project.write(body))["incomplete"]


def test_a_setting_describes_an_in_house_operator(project, configure):
    configure(operators=json.dumps({"Loader": {"sql": "query", "conn_id": "warehouse", "replaces": "target"}}))
    project.write(IN_HOUSE + "Loader(task_id='a', query='TABLE feed', target='{{ params.t }}', params={'t': 'sales'})")
    assert tables(project) == {"reads": ["feed"], "replaces": ["sales"]}


def test_a_bigquery_job_and_its_transfers_are_followed(project):
    # The Google provider is too large to install for this. These have its operators' names and fields.
    body = """
        def provider(name, *fields):
            def init(self, task_id, **given):
                BaseOperator.__init__(self, task_id=task_id)
                for field, value in given.items():
                    setattr(self, field, value)
            return type(name, (BaseOperator,), {"__init__": init, "template_fields": fields, "template_ext": (".sql",)})
        target = {"projectId": "p", "datasetId": "mart", "tableId": "sales"}
        query = {"query": "q.sql", "destinationTable": target, "writeDisposition": "WRITE_TRUNCATE"}
        provider("BigQueryInsertJobOperator", "configuration")(task_id="a", configuration={"query": query})
        provider("GCSToBigQueryOperator")(task_id="b", destination_project_dataset_table="p:raw.feed$20260101")
        """
    (project.folder / "q.sql").write_text("SELECT * FROM `p.raw.feed` f, UNNEST(f.items)")
    project.write(body)
    assert (tables(project), tables(project, "b")) == (
        {"reads": ["raw.feed"], "replaces": ["mart.sales"]},
        {"appends": ["raw.feed"]},
    )
    assert [f.evidence["writer"] for f in project.said("order.missing", offline=True) if f.answer == "problem"] == ["b"]


def test_with_the_policy_off_short_sql_is_followed_and_what_was_cut_is_unchecked(project, configure):
    configure(policy=False)
    project.write(f"sql('a', 'INSERT INTO {{{{ params.t }}}} TABLE feed', params={{'t': 'sales'}}); sql('b', {LONG!r})")
    assert tables(project) == FEED_TO_SALES
    assert "policy" in tables(project, "b")["incomplete"]


def test_reordering_a_list_of_statements_makes_a_new_version_and_parsing_again_does_not(project):
    from airflow.models.serialized_dag import SerializedDagModel

    def hash_of(statements):
        return SerializedDagModel.hash(DagSerialization.to_dict(load(project.write(f"sql('a', {statements})"))))

    assert hash_of(["TABLE x", "TABLE y"]) == hash_of(["TABLE x", "TABLE y"]) != hash_of(["TABLE y", "TABLE x"])


CLEAN = "-- Load\nINSERT INTO sales\nSELECT nope FROM feed;\n"


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n").encode(),
        (CLEAN + "\n-- the end; really\n/* ; */\n\n").encode(),
        (CLEAN + "-- " + "x" * 20_000).encode(),
    ],
    ids=["CRLF", "comments at the end", "20,000 characters"],
)
def test_a_file_as_people_save_it_gives_the_same_result_as_a_clean_one(project, pg_sales, content):
    def result(saved):
        (project.folder / "load.sql").write_bytes(saved)
        return tables(project), project.said("config.sql")

    project.write("sql('a', 'load.sql')")
    assert result(content) == result(CLEAN.encode())
    [finding] = project.said("config.sql")
    assert (finding.evidence["file"].endswith("load.sql"), finding.evidence["line"]) == (True, 3)


@pytest.mark.parametrize(
    ("body", "arguments", "answer", "text"),
    [
        ("sql('a', 'sql/load.sql')", "", "problem", '"sql/load.sql" does not exist'),
        ("SQLExecuteQueryOperator.partial(task_id='a').expand(sql=['no.sql'])", "", "problem", "does not exist"),
        ("sql('a', 'wide.sql')", "", "problem", "is not UTF-8"),
        ("sql('a', 'SELECT\\n{{ ds }')", "", "problem", "Jinja syntax error on line 2"),
        ("sql('a', 'load.sql')", "template_searchpath='/only/on/workers'", "unchecked", "not a folder here"),
        ("sql('a', 'written_by_a_task.sql')", "template_searchpath='/tmp'", "unchecked", "by an earlier task"),
        ("sql('a', '{% break %}')", "jinja_environment_kwargs={'extensions': []}", "unchecked", "Jinja's options"),
    ],
)
def test_a_missing_file_and_bad_jinja_need_no_warehouse(project, body, arguments, answer, text):
    (project.folder / "wide.sql").write_text("SELECT 1", "utf-16")
    [finding] = project.write(body, arguments=arguments).said("config.sql", offline=True, dialect=None)
    assert (finding.answer, text in finding.text) == (answer, True)


NAMES = st.sampled_from(["t1", "t2", "t3", "t4"])


def _compound(queries):
    return st.one_of(
        st.builds("SELECT x.id FROM ({}) x JOIN ({}) y ON x.id = y.id".format, queries, queries),
        st.builds("SELECT id FROM {} WHERE id IN ({})".format, NAMES, queries),
        st.builds("({}) UNION ALL ({})".format, queries, queries),
        st.builds("SELECT ({} LIMIT 1) AS id FROM {}".format, queries.map("SELECT id FROM ({}) z".format), NAMES),
        # The CTE takes a real table's name, and is always used: PostgreSQL plans no unused one.
        st.builds(
            "WITH {0} AS MATERIALIZED ({1}) SELECT id FROM {0} UNION SELECT id FROM ({2}) w".format,
            NAMES,
            queries,
            queries,
        ),
    )


QUERIES = st.recursive(
    st.builds("SELECT id FROM {}{}".format, st.sampled_from(["", "public."]), NAMES), _compound, max_leaves=6
)
STATEMENTS = st.one_of(
    st.builds("INSERT INTO sales (id) {}".format, QUERIES),
    st.builds("UPDATE sales s SET amt = 1 FROM ({}) q WHERE q.id = s.id".format, QUERIES),
    st.builds("DELETE FROM sales WHERE id IN ({})".format, QUERIES),
)


def test_tables_agree_with_those_that_postgresql_locks_to_plan_the_statement(pg_sales):
    pg_sales.run(*(f"CREATE TABLE t{n} (id int)" for n in range(1, 5)))
    locked = (
        "SELECT DISTINCT relname, mode FROM pg_locks JOIN pg_class c ON c.oid = relation "
        "WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace AND pid = pg_backend_pid()"
    )

    @settings(max_examples=150, suppress_health_check=list(HealthCheck))
    @given(STATEMENTS)
    def agree(text):
        with connection.transaction():
            connection.execute(f"EXPLAIN {text}")
            locks = connection.execute(locked).fetchall()
        [statement] = read_script(text, dialect_of("postgres"))
        assert {name.name for name in statement.reads} == {name for name, mode in locks if mode == "AccessShareLock"}
        assert {effect.table.name for effect in statement.effects} == {
            n for n, mode in locks if mode == "RowExclusiveLock"
        }

    with pg_sales.connect() as connection:
        agree()


@pytest.mark.parametrize(
    ("dialect", "text"),
    [
        (
            "snowflake",
            "MERGE INTO DW.MART.S t USING (SELECT * FROM RAW.F QUALIFY 1 = 1) f ON t.A = f.A WHEN MATCHED THEN DELETE",
        ),
        ("snowflake", "CREATE OR REPLACE TABLE MART.S AS SELECT * FROM RAW.F JOIN RAW.G USING (A)"),
        (
            "bigquery",
            "INSERT INTO `p.mart.s` WITH c AS (SELECT * FROM `p.raw.f`) SELECT * FROM c JOIN p.raw.g USING (a)",
        ),
        ("mysql", "INSERT INTO mart.s SELECT * FROM raw.f WHERE a IN (SELECT a FROM `raw`.`g`)"),
        ("redshift", "CREATE TABLE mart.s AS SELECT * FROM raw.f UNION SELECT * FROM raw.g"),
    ],
)
def test_tables_in_other_dialects_agree_with_openlineages_parser(dialect, text):
    theirs, [ours] = openlineage_parse([text], dialect), read_script(text, dialect_of(dialect))
    assert {(n.schema, n.name) for n in ours.reads} == {(t.schema, t.name) for t in theirs.in_tables}
    assert {(e.table.schema, e.table.name) for e in ours.effects} == {(t.schema, t.name) for t in theirs.out_tables}


@pytest.mark.parametrize(
    ("sql", "fault", "name", "expected"),
    [
        ("SELECT 'secret', nope FROM t", "nope", None, ("SELECT '…', ", "nope", " FROM t")),
        ("SELECT a /* secret */ FROM t WHERE a == 1", "==", None, ("SELECT a   FROM t WHERE a ", "==", " 1")),
        ("SELECT 'secret'::int", "'secret'", None, ("SELECT ", "'…'", "::int")),
        ("SELECT 'my secret'", "secret", None, ("", "", "SELECT '…'")),
        ("SELECT 'nope', nope_2, t.NOPE FROM t", None, "nope", ("SELECT '…', nope_2, t.", "NOPE", " FROM t")),
    ],
)
def test_a_fault_is_marked_in_its_statement_which_shows_no_string_or_comment(sql, fault, name, expected):
    assert marked(sql, dialect_of("postgres"), fault and sql.index(fault), name) == expected


@pytest.mark.parametrize(
    ("dialect", "source"), [("bigquery", "`logs.day_*`"), ("duckdb", "'data/*.parquet'"), ("databricks", "csv.`/in/*`")]
)
def test_what_a_wildcard_reads_is_not_known(dialect, source):
    [statement] = read_script(f"SELECT 1 FROM {source}", dialect_of(dialect))
    assert (statement.reads, statement.incomplete_reason) == ((), "it reads tables by a wildcard")

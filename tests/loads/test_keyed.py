from dataclasses import replace
from datetime import date
from decimal import Decimal
from itertools import permutations

import numpy as np
import pandas as pd
import pytest

from tests.loads.parcels import ATTEMPT, CONSTRAINED, PLAIN, bookmark, create, frame, held, load, query, rejects
from tests.support.warehouses import quoted
from weave_airflow.loads.sentences import account
from weave_airflow.loads.terms import InvalidLoadError
from weave_airflow.model.load import Breach, Change

OLD = [(1, "a", 10), (2, "b", 20), (3, None, None)]
forms = pytest.mark.parametrize("form", [query, frame])


@forms
def test_a_full_load_inserts_updates_and_deletes_and_nulls_compare_equal(wh, form):
    create(wh, OLD, CONSTRAINED)
    new = [(2, "b", None), (3, None, None), (4, "d", 40)]
    assert load(form(new)).change == Change(3, inserts=1, updates=1, deletes=1)
    assert held(wh) == new
    assert load(form(new)).change == Change(3)


@forms
def test_an_incremental_load_deletes_only_keys_that_it_is_given_and_that_do_not_also_arrive(wh, form):
    create(wh, OLD)
    assert load(form([(4, "d", 40)]), incremental=True).change == Change(3, inserts=1)
    result = load(form([(2, "b", 21)]), deletes=form([(1,), (1,), (2,), (9,), (None,)], ["id"]))
    assert result.change == Change(4, updates=1, deletes=1)
    assert held(wh) == [(2, "b", 21), (3, None, None), (4, "d", 40)]


@forms
def test_each_rejected_row_has_the_first_reason_that_applies(wh, form):
    create(wh, columns="id text, code text, weight integer")
    blank = [(None, "x", None), ("", "x", 1), ("  ", "x", 1)]
    repeated = [("1", "a", None), ("1", "a", 2), ("1", "a", 3), ("2", "a", 4)]
    unclaimed = [("3", None, 5), ("4", None, 5), ("5", "x", 6)]
    result = load(form(blank + repeated + unclaimed), unique=[["code"]], not_null=["weight"], tolerant=True)
    assert list(result.rejects.values()) == [3, 1, 1, 1]
    assert held(wh) == [("1", "a", 2), *unclaimed]
    assert rejects(wh) == [
        "run_1 blank_primary_key    x 1",
        "run_1 blank_primary_key  x 1",
        "run_1 blank_primary_key None x None",
        "run_1 duplicate_primary_key 1 a 3",
        "run_1 duplicate_unique_key 2 a 4",
        "run_1 null_column 1 a None",
    ]


@forms
def test_a_blank_key_for_a_numeric_column_is_a_reject_and_no_crash(wh, form):
    create(wh)
    assert load(form([(" ", "a", 1), ("7", "b", 2)]), tolerant=True).rejects == {"blank_primary_key": 1}
    assert held(wh) == [(7, "b", 2)]


def test_a_composite_key_is_blank_in_any_part_and_a_tuple_with_a_null_claims_nothing(wh):
    create(wh, columns="a integer, b text, c text, d integer")
    rows = [(1, "x", "c", None), (1, "y", "c", None), (1, " ", "c", 1), (2, "x", "c", 1), (2, "y", "c", 1)]
    result = load(query(rows, "abcd"), key=["a", "b"], unique=[["c", "d"]], tolerant=True)
    assert result.rejects == {"blank_primary_key": 1, "duplicate_unique_key": 1}
    assert held(wh) == [rows[0], rows[1], rows[3]]


def test_the_same_duplicate_survives_in_whatever_order_they_come(wh):
    create(wh)
    for rows in permutations([(1, "a", None), (1, "B", 5), (1, None, 1)]):
        load(list(rows), tolerant=True)
        assert held(wh) == [(1, "B", 5)]


def test_the_row_that_holds_a_unique_value_keeps_it(wh):
    create(wh, [(5, "a", 1)], CONSTRAINED)
    assert not load([(1, "a", 2), (5, "a", 3)], unique=[["code"]], tolerant=True).refused
    assert held(wh) == [(5, "a", 3)]


def test_without_tolerance_a_reject_refuses_the_load_and_is_kept_once_for_each_run(wh):
    create(wh, OLD)
    for run_id in ("run_1", "run_1", "run_2"):
        result = load([(1, "a", 11), (None, "z", 0)], attempt=replace(ATTEMPT, run_id=run_id))
    assert (result.refused, result.rejects_in.removeprefix("public.")) == (True, "parcels_rejects")
    assert (held(wh), bookmark()) == (OLD, None)
    assert rejects(wh) == ["run_1 blank_primary_key None z 0", "run_2 blank_primary_key None z 0"]


@pytest.mark.parametrize("deletes", [None, "SELECT id FROM parcels"])
def test_a_row_whose_incoming_row_was_rejected_is_kept_as_it_was(wh, deletes):
    create(wh, OLD)
    result = load([(1, "changed", None), (2, "b", 21)], not_null=["weight"], tolerant=True, deletes=deletes)
    assert (result.refused, result.change) == (False, Change(3, updates=1, deletes=1))
    assert held(wh) == [(1, "a", 10), (2, "b", 21)]


def test_rejects_follow_a_new_column_and_never_go_into_the_users_own_table(wh):
    create(wh, OLD)
    load([(None, "z", 0)])
    wh.run("ALTER TABLE parcels ADD COLUMN note text")
    load("SELECT NULL AS id, 'hi' AS note")
    assert wh.run("SELECT note FROM parcels_rejects") == [("hi",)]
    wh.run("DROP TABLE parcels_rejects", "CREATE TABLE parcels_rejects (mine text)")
    with pytest.raises(InvalidLoadError, match="is not Weave's"):
        load([(None, "z", 0)], tolerant=True)
    assert len(held(wh)) == 3


def test_breaking_a_unique_key_is_refused_whatever_is_tolerated_or_waived(wh):
    create(wh, OLD)
    free = {"unique": [["weight"], ["code"]], "tolerant": True, "waived": True}
    result = load([(4, "a", 40)], incremental=True, **free)
    assert (result.refused, result.conflicts) == (True, ("break the unique key (code) in 1 row",))
    # Row 1 is kept as it was, and so keeps its code.
    assert load([(1, "z", None), (2, "a", 20)], not_null=["weight"], **free).refused
    assert held(wh) == OLD


@pytest.mark.parametrize("constraint", ["", "UNIQUE", "NOT NULL UNIQUE CHECK (length(code) = 1)"])
def test_values_may_be_swapped_passed_on_and_reused_and_other_columns_are_left_alone(wh, constraint):
    old = [(n, code, f"note {n}") for n, code in enumerate("abcde")]
    create(wh, old, f"id integer PRIMARY KEY, code text {constraint}, note text DEFAULT 'new'")
    new = [(0, "b"), (1, "a"), (2, "d"), (3, "e"), (5, "c")]
    assert load(query(new, ["id", "code"]), unique=[["code"]]).change == Change(5, 1, 4, 1)
    assert held(wh) == [(n, code, "new" if n == 5 else f"note {n}") for n, code in new]


@pytest.mark.parametrize(("null", "action"), [("NOT NULL", ""), ("", "ON DELETE CASCADE")])
def test_a_swap_keeps_the_rows_that_refer_to_it(pg, null, action):
    columns = f"id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY, code text {null} UNIQUE, "
    create(pg, columns=columns + "loud text GENERATED ALWAYS AS (upper(code)) STORED")
    load(query([(1, "a"), (2, "b")], ["id", "code"]))
    pg.run(f"CREATE TABLE scans (id int REFERENCES parcels {action})", "INSERT INTO scans VALUES (1), (2)")
    load(query([(1, "b"), (2, "a")], ["id", "code"]), unique=[["code"]])
    assert (held(pg), pg.run("SELECT count(*) FROM scans")) == ([(1, "b", "B"), (2, "a", "A")], [(2,)])


def test_a_delete_that_would_cascade_to_rows_that_arrived_changes_nothing(pg):
    old = [(1, "a", None), (2, "b", 1)]
    create(pg, old, "id int PRIMARY KEY, code text, weight int REFERENCES parcels ON DELETE CASCADE")
    with pytest.raises(RuntimeError, match="would delete 1 more row"):
        load([(2, "b", 1)])
    assert held(pg) == old


def test_a_row_that_a_trigger_drops_fails_the_load(pg):
    create(pg, OLD)
    pg.run(
        "CREATE FUNCTION swallow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END'",
        "CREATE TRIGGER t BEFORE INSERT ON parcels FOR EACH ROW EXECUTE FUNCTION swallow()",
    )
    with pytest.raises(RuntimeError, match="let 0 of 1 insert through"):
        load([(4, "d", 40)])
    assert (held(pg), bookmark()) == (OLD, None)


def test_a_constraint_that_fails_at_the_last_step_undoes_the_others(wh):
    on_conflict = " ON CONFLICT REPLACE" if wh.dialect == "sqlite" else ""
    create(wh, OLD, f"id integer, code text UNIQUE{on_conflict}, weight integer")
    with pytest.raises(Exception, match=r"(?i)unique"):
        load([(2, "b", 21), (4, "b", 40)])
    assert (held(wh), bookmark()) == (OLD, None)


def test_limits_are_breached_only_when_exceeded_and_only_the_waiver_lifts_them(wh):
    old = [(n, "a", 0) for n in range(20)]
    create(wh, old)

    def changing(deletes, updates, least=20, **options):
        rows = [(n, "a", int(n < updates)) for n in range(20 - deletes)] + [(99, "new", 0)]
        return load(rows, limits=(5, 20, least), **{"dry_run": True} | options)

    assert not changing(1, 4).refused
    assert changing(2, 5).breaches == (Breach("delete", 2, 5), Breach("update", 5, 20))
    assert not changing(6, 14, least=21).refused
    assert changing(2, 0, tolerant=True, dry_run=False).refused
    assert (held(wh), bookmark()) == (old, None)
    assert load([(None, "a", 0)], limits=(5, 20, 0), waived=True).refused
    waived = changing(2, 0, waived=True, dry_run=False)
    assert (waived.waived, waived.breaches, len(held(wh))) == (True, (Breach("delete", 2, 5),), 19)


@pytest.mark.parametrize(
    ("rows", "left", "limits", "refused"),
    [
        *((rows, left, (), True) for rows, left in ((20_000, 0), (3241, 1620), (30, 20), (6, 4))),
        *((rows, left, (), False) for rows, left in ((30, 21), (5, 0))),
        (30, 15, (50,), False),
        (30, 14, (50,), True),
        (30, 0, (None,), False),
    ],
)
def test_a_third_is_not_deleted_from_more_than_a_handful_unless_the_load_allows_it(wh, rows, left, limits, refused):
    create(wh, [(n, "a", 0) for n in range(rows)])
    source = f"SELECT * FROM parcels WHERE id < {left}"
    result = load(source, limits=limits)
    assert (result.refused, len(held(wh))) == (refused, rows if refused else left)
    assert ('{"ignore_stability_threshold": ["load"]}' in account(result, "load")) == refused
    load(source, limits=limits, waived=True)
    assert len(held(wh)) == left


@pytest.mark.parametrize("made_earlier", [False, True])
def test_rejects_are_no_more_readable_than_the_target(pg, made_earlier):
    create(pg, OLD)
    reader, outsider = (f"{name}_{pg.connection['schema']}" for name in ("reader", "outsider"))
    pg.run(f"CREATE ROLE {reader}", f"CREATE ROLE {outsider}", f"GRANT SELECT ON parcels TO {reader}")
    pg.run(f"ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO PUBLIC, {reader}, {outsider}")

    def seen_by(role):
        return pg.run(f"SET ROLE {role}", "SELECT code FROM parcels_rejects")

    load([(None, "secret", 0)])
    assert seen_by(reader) == [("secret",)]
    pg.run("ALTER TABLE parcels ENABLE ROW LEVEL SECURITY")
    pg.run("GRANT SELECT ON parcels_rejects TO PUBLIC" if made_earlier else "DROP TABLE parcels_rejects")
    load(OLD if made_earlier else [(None, "secret", 0)])
    assert (seen_by(reader), seen_by("postgres")) == ([], [("secret",)])
    with pytest.raises(Exception, match="permission denied"):
        seen_by(outsider)


def test_a_dry_run_gives_the_change_and_writes_nothing(wh):
    create(wh, OLD)
    result = load([(1, "a", 11), (None, "z", 0)], tolerant=True, dry_run=True)
    assert (result.change, result.rejected, held(wh)) == (Change(3, updates=1, deletes=2), 1, OLD)
    assert not load([(1, "a", 11)], dry_run=True).refused
    for table in ("parcels_rejects", "weave_bookmarks"):
        with pytest.raises(Exception, match=table):
            wh.run(f"SELECT * FROM {table}")


@pytest.mark.parametrize(
    ("source", "options", "words"),
    [
        (OLD, {"table": "nowhere"}, "does not exist"),
        (OLD, {"table": "a.b.c"}, "is not a table's name"),
        (OLD, {"unique": [["colour"]]}, "'colour', which"),
        ("SELECT 1 AS id, 2 AS colour", {}, "'colour', which"),
        ("SELECT 'a' AS code", {}, 'does not give "id"'),
        ("SELECT nope FROM parcels", {}, "compiles.*nope"),
        ("SELECT 1 AS id; DELETE FROM parcels", {}, "one query"),
        (" -- nothing", {}, "one query"),
        (lambda since: None, {}, "gave NoneType"),
        (pd.DataFrame(), {}, 'does not give "id"'),
        (frame([(1, 1)], ["id", "ID"]), {}, "twice"),
        (OLD, {"deletes": "SELECT code FROM parcels"}, 'deletes must give "id"'),
    ],
)
def test_a_load_that_cannot_be_attempted_says_why(wh, source, options, words):
    create(wh, OLD)
    with pytest.raises(InvalidLoadError, match=words):
        load(source, **options)
    assert held(wh) == OLD


def test_sql_as_an_editor_saves_it_is_read_as_clean_sql(wh):
    create(wh)
    load("\ufeff-- Parcels\r\nSELECT 1 AS ID, '5%; $1 ?' AS Code -- why\r\n;\r\n\r\n/* end; */\r\n")
    assert held(wh) == [(1, "5%; $1 ?", None)]


def test_odd_names_stay_names(wh):
    odd = "50% \"'`; --$1"
    name = quoted(odd)
    wh.run(f'CREATE TABLE {name} ({name} text, rowid integer, "action" text, c0 text, weave_reason text)')
    rows = frame([("k", 1, "a", "b", "c"), ("k", 1, "z", "b", "c")], [odd, "rowid", "action", "c0", "weave_reason"])
    assert load(rows, table=name, key=odd, tolerant=True).rejects == {"duplicate_primary_key": 1}
    assert wh.run(f"SELECT * FROM {name}") == [("k", 1, "a", "b", "c")]


def test_a_change_of_case_is_an_update_under_any_collation(wh):
    if wh.dialect == "postgres":
        wh.run("CREATE COLLATION nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false)")
    create(wh, [(1, "a", 1)], PLAIN.replace("text", "text COLLATE nocase"))
    assert load([(1, "A", 1)]).change.updates == 1
    assert held(wh) == [(1, "A", 1)]


def test_values_are_compared_as_the_target_stores_them_and_never_cut_short(pg):
    create(pg, columns="id int, code varchar(3), weight numeric(6,2), doc json, fixed char(2)")
    source = "SELECT 1 AS id, 'abc' AS code, 1.005 AS weight, '{\"a\": 1}' AS doc, 'xy' AS fixed"
    assert [load(source).change.size for _ in range(2)] == [1, 0]
    with pytest.raises(Exception, match="too long"):
        load(source.replace("abc", "abcd"))
    assert held(pg) == [(1, "abc", Decimal("1.01"), {"a": 1}, "xy")]


def test_a_dataframes_types_arrive_and_a_second_load_changes_nothing(wh):
    create(
        wh, columns="id text, n bigint, x float8, ok boolean, seen timestamp, day date, kind text, price numeric(6,2)"
    )
    rows = pd.DataFrame(
        {
            "id": [7, np.nan, 8],
            "n": pd.Series([np.int64(2**60 + 1), 0, None], dtype=object),
            "x": [0.1 + 0.2, 0, np.nan],
            "ok": pd.array([True, False, None]),
            "seen": pd.to_datetime(["2026-01-02 03:04:05", None, None]),
            "day": [date(2026, 1, 2), None, None],
            "kind": pd.Categorical(["tab\t\\N\n", "b", ""]),
            "price": [Decimal("1.25"), None, pd.NA],
        }
    ).set_index("id")
    assert [load(rows, tolerant=True).change.size for _ in range(2)] == [2, 0]
    first, second = held(wh)
    assert first[:4] == ("7", 2**60 + 1, 0.1 + 0.2, True)
    assert list(map(str, first[4:])) == ["2026-01-02 03:04:05", "2026-01-02", "tab\t\\N\n", "1.25"]
    assert second == ("8", None, None, None, None, None, "", None)
    assert load(pd.DataFrame([]), deletes=pd.DataFrame([])).change == Change(2)

"""Random allocations, against pandas working in exact fractions."""

from decimal import Decimal
from fractions import Fraction

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.allocation.tables import by_dimension, exact, split, table
from weave_airflow.allocation.allocating import AllocationError

# Each value's type, and its smallest part.
VALUES = {"cents": ("numeric(14,2)", Fraction(1, 100)), "units": ("bigint", 1), "float": ("double precision", None)}
NODES = list("nopqrs")

amounts = st.none() | st.integers(-(10**11), 10**11) | st.integers(-5, 5)
weights = st.none() | st.integers(-2, 3) | st.integers(-(10**3), 10**6)
months = st.sampled_from([1, 1, 1, 2, None])
products = st.sampled_from(["a", "b", "c", "d", None])
rules = st.sampled_from(["error", "warn", "warn", "positive", "negative", "absolute"])
weight_types = st.sampled_from(["integer", "numeric(12,3)", "double precision"])
seeded = settings(max_examples=40, suppress_health_check=list(HealthCheck))


def sources(keys):
    return st.lists(st.tuples(st.sampled_from(keys), months, amounts, amounts, amounts), min_size=1, max_size=10)


def drivers(keys):
    return st.lists(st.tuples(st.sampled_from(keys), months, products, weights), min_size=4, max_size=25)


@st.composite
def trees(draw):
    rows = []
    for place, node in enumerate(NODES):
        parent, driver = draw(st.sampled_from([*NODES[:place], None])), draw(st.sampled_from([None, None, "x", "y"]))
        rows += [
            (node, parent, driver, reach)
            for reach in (draw(st.lists(products, max_size=3)) if driver else []) or [None]
        ]
    return rows


def load(wh, source, driver, weight_type):
    def scaled(number, places):
        return None if number is None else Decimal(number).scaleb(-places)

    source = [(n, key, month, scaled(a, 2), b, scaled(c, 3)) for n, (key, month, a, b, c) in enumerate(source)]
    driver = [(*row[:3], scaled(row[3], 0 if weight_type == "integer" else 1)) for row in driver]
    typed = ", ".join(f'"{name}" {kind}' for name, (kind, _) in VALUES.items())
    wh.run(
        *table("costs", f"id integer, dept text, month integer, {typed}", source),
        *table("drivers", f"dept text, month integer, product text, hours {weight_type}", driver),
    )
    return (
        pd.DataFrame(source, columns=["id", "dept", "month", *VALUES], dtype=object),
        pd.DataFrame(driver, columns=["dept", "month", "product", "hours"], dtype=object),
    )


def shares_of(rows, rule):
    """Each product's share, from the driver rows of one source row. None if the rule refuses them."""
    rows = rows[rows.hours.notna()]
    net = rows.hours.map(Fraction).astype(object).groupby(rows["product"].map(str)).sum()
    net = {"positive": net[net > 0], "negative": net[net < 0], "absolute": net.abs()}.get(rule, net)
    net = net[net != 0]
    if rule == "error" and (net > 0).any() and (net < 0).any():
        return None
    return {product: weight / net.sum() for product, weight in net.items()} if net.sum() else {}


def check(wh, run, source, shares):
    if None in shares:
        with pytest.raises(AllocationError, match="both signs"):
            run()
        return
    run()
    columns = ", ".join(f'"{name}"' for name in VALUES)
    found = wh.run(f"SELECT id, product, alloc_status, {columns} FROM allocated")
    for row, its_shares in zip(source.to_dict("records"), shares, strict=True):
        its = [each for each in found if each[0] == row["id"]]
        expected = its_shares or {"None": 1}
        assert sorted((str(product), status) for _, product, status, *_ in its) == [
            (product, int(bool(its_shares))) for product in sorted(expected)
        ]
        for place, (name, (_, unit)) in enumerate(VALUES.items(), 3):
            if row[name] is None:
                assert {each[place] for each in its} == {None}
                continue
            whole, parts = Fraction(row[name]), {str(each[1]): Fraction(exact(each[place])) for each in its}
            slack = abs(whole) * sum(map(abs, expected.values())) / 10**11
            assert abs(sum(parts.values()) - whole) <= (0 if unit else slack)
            assert all(abs(parts[p] - whole * share) <= (unit or 0) + slack for p, share in expected.items())


@pytest.mark.slow
@seeded
@given(source=sources(["x", "x", "y", "z", None]), driver=drivers(["x", "x", "y", None]), rule=rules, kind=weight_types)
def test_a_split_conserves_every_row_and_agrees_with_pandas(wh, source, driver, rule, kind):
    source, driver = load(wh, source, driver, kind)
    arguments = {
        "source_columns": {"id": "pass_through"} | dict.fromkeys(VALUES, "value"),
        "driver_columns": dict.fromkeys(("dept", "month"), "source_relation")
        | {"product": "allocation_target", "hours": "split_value"},
    }
    # To pandas, as to SQL, None equals nothing.
    shares = [shares_of(driver[(driver.dept == r.dept) & (driver.month == r.month)], rule) for r in source.itertuples()]
    check(wh, lambda: split(sign_rule=rule, **arguments), source, shares)


@pytest.mark.slow
@seeded
@given(source=sources([*NODES, "z", None]), driver=drivers(["x", "y"]), tree=trees(), rule=rules, kind=weight_types)
def test_a_dimension_conserves_every_row_and_agrees_with_pandas(wh, source, driver, tree, rule, kind):
    source, driver = load(wh, source, [*driver, ("x", 1, "a", 1), ("y", 1, "b", 2)], kind)
    wh.run(*table("tree", "node text, parent text, driver text, product text", tree))
    arguments = {
        "source_columns": {"id": "pass_through", "dept": "node"} | dict.fromkeys(VALUES, "value"),
        "driver_columns": {"dept": "driver_name", "month": "source_relation"}
        | {"product": "allocation_target", "hours": "split_value"},
    }

    def reached(node):
        rows = [row for row in tree if row[0] == node]
        if not rows:
            return driver[:0]
        if rows[0][2] is None:
            return reached(rows[0][1])
        reaches = [row[3] for row in rows]
        return driver[(driver.dept == rows[0][2]) & (driver["product"].isin(reaches) | (None in reaches))]

    rows = [(reached(row.dept), row.month) for row in source.itertuples()]
    shares = [shares_of(its[its.month == month], rule) for its, month in rows]
    check(wh, lambda: by_dimension(sign_rule=rule, **arguments), source, shares)

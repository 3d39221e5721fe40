import re

import pytest

from tests.allocation.tables import by_dimension, exact, fill, result
from tests.support.homes import ROOT
from weave_airflow.allocation.allocating import AllocationError

DRIVERS = [("heads", "a", 1), ("heads", "b", 3), ("area", "a", 1), ("area", "b", 1), ("area", "c", 2)]


def test_the_nearest_assignment_wins_and_a_row_under_none_passes_through(wh):
    tree = [
        ("all", None, None, None),
        ("ops", "all", "heads", None),
        ("it", "ops", None, None),
        ("desk", "it", "", ""),
        ("site", "ops", "area", "a"),
        ("site", "ops", "area", "c"),
        ("site", "ops", "area", "c"),
        ("roof", "site", None, None),
    ]
    fill(wh, [("desk", 100), ("roof", 90), ("all", 1), ("elsewhere", 2), (None, 3)], DRIVERS, tree)
    by_dimension()
    assert result(wh) == [
        ("all", None, 1, 0),
        ("desk", "a", 25, 1),
        ("desk", "b", 75, 1),
        ("elsewhere", None, 2, 0),
        ("roof", "a", 30, 1),
        ("roof", "c", 60, 1),
        (None, None, 3, 0),
    ]


def test_a_driver_that_the_filter_leaves_no_weights_is_not_unknown(wh):
    fill(wh, [("it", 8)], DRIVERS, [("ops", None, "heads", None), ("it", "ops", "area", None)])
    by_dimension(driver_filter="dept = 'heads'")
    assert result(wh) == [("it", None, 8, 0)]


@pytest.mark.parametrize(
    ("tree", "sentence"),
    [
        (
            [("a", "b", "area", None), ("b", "c", None, None), ("c", "b", None, None), ("z", None, None, None)],
            'has a cycle: "b" is under "c" is under "b".',
        ),
        ([("a", "a", "area", None)], 'has a cycle: "a" is under "a".'),
        ([(f"n{n:02}", f"n{(n + 1) % 40:02}", None, None) for n in range(40)], '"n09" is under … is under "n00".'),
        ([("a", None, "aera", None)], 'the node "a" the driver "aera", which its driver table does not have'),
        ([("a", None, "area", None), ("a", None, "heads", None)], 'the node "a" more than one driver'),
        ([("a", "b", None, None), ("a", None, None, None), ("b", None, None, None)], '"a" more than one parent'),
        ([("a", None, None, "b")], 'the node "a" targets to reach, in a row with no driver'),
    ],
)
def test_a_faulty_hierarchy_is_a_clear_error(wh, tree, sentence):
    fill(wh, [("a", 1)], DRIVERS, tree)
    with pytest.raises(AllocationError, match=re.escape(sentence)):
        by_dimension()


def test_mixed_signs_name_the_assigned_node(wh):
    fill(wh, [("it", 8)], [*DRIVERS, ("heads", "c", -1)], [("ops", None, "heads", None), ("it", "ops", None, None)])
    with pytest.raises(AllocationError, match='both signs for the node "ops"'):
        by_dimension()


def test_a_deep_hierarchy_is_followed_to_its_root(wh):
    tree = [("n0", None, "heads", "a"), *((f"n{n}", f"n{n - 1}", None, None) for n in range(1, 400))]
    fill(wh, [("n399", 8)], DRIVERS, tree)
    by_dimension()
    assert result(wh) == [("n399", "a", 8, 1)]


def test_the_manuals_examples_give_the_results_that_it_shows(wh):
    page = (ROOT / "docs" / "allocation.md").read_text()
    examples = re.findall(r"```sql\n(.*?)```.*?```python\n(.*?)```.*?\n((?:\|[^\n]*\n)+)", page, re.DOTALL)
    assert len(examples) == 2
    for sql, python, shown in examples:
        wh.run(*filter(str.strip, sql.split(";")))
        names = {}
        exec(python, names)
        names["spread"].execute({})
        header, _, *rows = ([cell.strip() for cell in line.strip("|").split("|")] for line in shown.splitlines())
        found = wh.run(f"SELECT {', '.join(header)} FROM {names['spread'].result_table}")

        def comparable(row):
            return [f"{exact(cell):.2f}" if name == "amount" else str(cell) for name, cell in zip(header, row)]  # noqa: B023, B905

        assert sorted(map(comparable, found)) == sorted(comparable([c or None for c in row]) for row in rows)

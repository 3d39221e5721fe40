"""Seeded sequences of loads, on each engine and on a model that is a few dicts."""

import random
from collections import Counter

import pytest

from tests.loads.parcels import CONSTRAINED, PLAIN, bookmark, create, frame, held, load, query
from weave_airflow.model.load import Change


def nulls_last(row):
    return [(value is None, value) for value in row]


def sift(table, rows):
    reasons, by_id, by_code = [], {}, {}
    for row in sorted(rows, key=nulls_last):
        if row[0] is None or row[2] is None:
            reasons.append("blank_primary_key" if row[0] is None else "null_column")
        elif by_id.setdefault(row[0], row) is not row:
            reasons.append("duplicate_primary_key")
    for row in sorted(by_id.values(), key=lambda row: (row[0] not in table or table[row[0]][1] != row[1], row[0])):
        if row[1] is not None and by_code.setdefault(row[1], row) is not row:
            reasons.append("duplicate_unique_key")
            del by_id[row[0]]
    return by_id, Counter(reasons)


def model(table, rows, deletes, limits, tolerant, waived):
    accepted, reasons = sift(table, rows)
    gone = (set(table) if deletes is None else set(table) & set(deletes)) - {row[0] for row in rows}
    after = {key: row for key, row in (table | accepted).items() if key not in gone}
    updates = sum(key in table and table[key] != row for key, row in accepted.items())
    change = Change(len(table), len(accepted.keys() - table.keys()), updates, len(gone))
    codes = [row[1] for row in after.values() if row[1] is not None]
    over = len(table) >= limits[2] and any(
        n * 100 > p * len(table) for n, p in zip((len(gone), updates), limits[:2], strict=True)
    )
    gates = {"unique": len(codes) > len(set(codes)), "rejects": reasons and not tolerant, "limits": over and not waived}
    return after, change, reasons, [gate for gate, shut in gates.items() if shut]


def some_rows(dice, table):
    codes = dice.sample("abcdefghijKLM", 10)
    rows = [
        table[key] if key in table and dice.random() < 0.5 else (key, codes[key], dice.randrange(3))
        for key in dice.sample(range(10), dice.randrange(10))
    ]
    if dice.random() < 0.4:
        rows = [(key, code, weight) for (key, _, weight), code in zip(rows, codes, strict=False)]
    for _ in range(dice.choice([0, 0, 0, 1, 4])):
        rows.append((dice.choice([None, *range(6)]), dice.choice([None, *"abc"]), dice.choice([None, 1, 2])))
    dice.shuffle(rows)
    return rows


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "columns"), [(1, PLAIN), (2, CONSTRAINED)], ids=["plain", "constrained"])
def test_a_sequence_of_loads_does_what_the_model_does(wh, seed, columns):
    create(wh, columns=columns)
    dice, table, mark, met = random.Random(seed), {}, None, Counter()
    for step in range(50):
        rows, form = some_rows(dice, table), dice.choice([query, frame])
        deletes = dice.choice([None, dice.sample(range(10), 3)])
        terms = {"limits": (50, 50, 4), "tolerant": dice.random() < 0.7, "waived": dice.random() < 0.3}
        dry_run = dice.random() < 0.1
        after, change, reasons, shut = model(table, rows, deletes, **terms)
        keys = deletes and form([(key,) for key in deletes], ["id"])
        result = load(form(rows), deletes=keys, unique=[["code"]], not_null=["weight"], dry_run=dry_run, **terms)
        assert (result.change, result.rejects, result.refused) == (change, reasons, bool(shut)), step
        applied = not (shut or dry_run)
        table, before, mark = after if applied else table, mark, bookmark()
        assert held(wh) == sorted(table.values()), step
        assert mark == (result.bookmark if applied and not reasons else before), step
        assert mark or not (applied and rows and not reasons), step
        met.update([*shut, *reasons, *(["applied"] if applied else [])])
    assert len(met) == 8, met

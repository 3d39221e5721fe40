from collections.abc import Iterator
from statistics import median

from weave_airflow.checks.baseline import MIN_BASELINE, Point
from weave_airflow.checks.data.history import each_table, writes_data
from weave_airflow.checks.data.series import LASTING, Judged, each_batch
from weave_airflow.checks.data.surprise import drawing
from weave_airflow.checks.rule import Accepting, TaskRule
from weave_airflow.model.batch import MANY_ROWS, Batch
from weave_airflow.model.finding import Finding
from weave_airflow.model.verdict import Problem
from weave_airflow.model.wording import quoted

COMMON_SHARE, NEW_SHARE = 0.02, 0.05


def judge(judged: Judged) -> Iterator[Problem]:
    batch = judged.batch
    for name, counts in batch.categories.items():
        earlier = [each for each in judged.earlier if each.rows and name in each.categories]
        filled = sum(counts.values())
        if len(earlier) < MIN_BASELINE or filled < MANY_ROWS:
            continue

        def share(of: Batch, value: str, name: str = name) -> float:
            return of.categories.get(name, {}).get(value, 0) / max(of.rows, 1)

        def has_lasted(value: str, *, is_there: bool, name: str = name) -> bool:
            sides = (
                [b for b in side if name in b.categories][:LASTING] for side in (judged.every_earlier, judged.later)
            )
            return any(len(near) == LASTING and all(bool(share(b, value)) is is_there for b in near) for near in sides)

        known = {value for each in earlier for value in each.categories[name]}
        gone = [
            value
            for value in sorted(known - counts.keys() - {""})
            if median(shares := [share(each, value) for each in earlier]) >= COMMON_SHARE
            if (1 - min(shares)) ** filled < judged.alpha and not has_lasted(value, is_there=False)
        ]
        # Values that were too rare to be named are counted together.
        rare = max(share(each, "") for each in earlier)
        new = [
            value
            for value in sorted(counts.keys() - known | {""} & counts.keys())
            if counts[value] >= MANY_ROWS
            and share(batch, value) >= NEW_SHARE + 2 * rare
            and not has_lasted(value, is_there=True)
        ]
        if not gone and not new:
            continue
        parts = [f"no longer has {quoted(gone)}, which every earlier batch had"] * bool(gone)
        if new:
            named = quoted([value for value in new if value]) or "values that were rare or unknown"
            parts.append(f"has {named} in {sum(share(batch, value) for value in new):.0%} of them, for the first time")
        shown = (*gone, *new)[0]
        points = [Point(each.at, share(each, shown)) for each in (batch, *earlier)]
        usual = [point.value for point in points[1:]]
        # A column of months, or of files' names, has one value in each batch and goes on to the next.
        is_a_label = all(len(each.categories[name]) <= 1 for each in (batch, *earlier))
        yield judged.problem(
            f'In {judged.rows}, "{name}" {", and ".join(parts)}.',
            {"vanished": gone, "appeared": [value for value in new if value]} | drawing(points, min(usual), max(usual)),
            "each batch has one value in it, which may be meant to change" if is_a_label else None,
            name,
        )


def _is_the_same_change(found: Finding, accepted: Finding) -> bool:
    return all(set(found.details[side]) <= set(accepted.details[side]) for side in ("vanished", "appeared"))


RULE = TaskRule(
    id="data.categories",
    title="A common value vanished or appeared",
    checks="Up to twelve text columns of up to 30 values, in each [batch](measuring.md#batches). It reports a value "
    "that every earlier batch had, usually in 2% of its rows, and that chance would not leave out; and a new one in 5% "
    "of the rows. A value is named only if 20 rows share it.",
    leaves_out="A value whose share only changes; numeric codes; batches of under 20 rows. A change that three batches "
    "in a row have kept is the new usual.",
    advice="Look for a renamed code, or a source, region or file that delivered nothing.",
    applies=writes_data,
    accepting=Accepting(covers=_is_the_same_change),
    judge=each_table(lambda table: each_batch(table, judge)),
)

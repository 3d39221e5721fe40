"""Random pipelines lose some of their dependencies, and Weave's suggestions must put them in order again."""

import tempfile
from graphlib import TopologicalSorter
from pathlib import Path
from textwrap import indent

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.support.projects import rebuild
from tests.sync.dag_files import HEADER, added_lines, appends, edges_in

# Each gives the lines that make task number `n`, and leave it in `made`.
TASKS = (
    lambda n, text: f't{n} = sql("t{n}", {text!r})\nmade[{n}] = t{n}',
    lambda n, text: f'made[{n}] = sql("t{n}", {text!r})',
    lambda n, text: f'for number in [{n}]:\n    made[number] = sql(f"t{{number}}", {text!r})',
    lambda n, text: f'with TaskGroup("g{n}", prefix_group_id=False):\n    made[{n}] = t{n} = sql("t{n}", {text!r})',
    lambda n, text: f'@task_group(prefix_group_id=False)\ndef g{n}():\n    made[{n}] = sql("t{n}", {text!r})\ng{n}()',
)
FILES = (
    lambda body: f'with DAG("d") as pipeline:\n{indent(body, "    ")}',
    lambda body: f'with DAG("d"):\n{indent(body, "    ")}',
    lambda body: f"@dag\ndef d():\n{indent(body, '    ')}    return None\nd()\n",
    lambda body: f'def make(name):\n    with DAG(name):\n{indent(body, " " * 8)}make("d")\n',
    lambda body: (
        'for name in ["d", "twin"]:\n    with DAG(name) as pipeline:\n'
        + indent(body, " " * 8).replace("tbl_", "' + name + '_")
    ),
)


@st.composite
def pipelines(draw):
    """A DAG file, and its pairs of writer and reader. Task n writes table n, and reads tables below n."""
    size = draw(st.integers(3, 8))
    reads = [draw(st.sets(st.integers(0, n - 1), max_size=3)) if n else set() for n in range(size)]
    needed = sorted((writer, reader) for reader in range(size) for writer in reads[reader])
    lines = ["made = {}"]
    for n in draw(st.permutations(range(size))):
        origins = [f"tbl_{origin}" for origin in sorted(reads[n])] or ["feed"]
        write = rebuild if len(origins) == 1 and draw(st.booleans()) else appends
        lines.append(draw(st.sampled_from(TASKS))(n, write(f"tbl_{n}", *origins)))
    lines += [f"made[{writer}] >> made[{reader}]" for writer, reader in needed if draw(st.integers(0, 2)) == 2]
    text = HEADER + draw(st.sampled_from(FILES))("\n".join(lines) + "\n")
    return text.replace("\n", draw(st.sampled_from(["\n", "\r\n"]))), {(f"t{w}", f"t{r}") for w, r in needed}


def ancestors(edges):
    """Raises CycleError for a cycle."""
    parents = {after: {before for before, other in edges if other == after} for _, after in edges}
    found = {}
    for node in TopologicalSorter(parents).static_order():
        found[node] = set().union(*({parent} | found[parent] for parent in parents.get(node, ())))
    return found


@pytest.mark.slow
@settings(max_examples=40, suppress_health_check=list(HealthCheck))
@given(pipelines())
def test_applying_every_suggestion_leaves_nothing_to_suggest_and_no_cycle(weave_sync, pipeline):
    text, needed = pipeline
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder) / "random_pipeline.py"
        file.write_bytes(text.encode())
        before = edges_in(file)
        weave_sync(file, "--apply", "--all")

        assert weave_sync(file).startswith("Nothing to add: every task already runs after")
        added_lines(text, file.read_bytes().decode())
        after = edges_in(file)
        assert after >= before
        for dag_id in ("d", "twin") if '"twin"' in text else ("d",):
            edges = {(upstream, downstream) for dag, upstream, downstream in after if dag == dag_id}
            above = ancestors(edges)
            assert edges <= needed
            assert all(writer in above[reader] for writer, reader in needed)
            for _, upstream, downstream in (edge for edge in after - before if edge[0] == dag_id):
                assert upstream not in ancestors(edges - {(upstream, downstream)}).get(downstream, ())

        weave_sync(file, "--undo")
        assert file.read_bytes() == text.encode()

"""Problems that a repository lets pass."""

import json

import pytest

from tests.support.homes import command, new_home
from tests.support.projects import PLAIN, rebuild
from weave_airflow.findings.report.markdown import as_markdown
from weave_airflow.findings.report.sarif import as_sarif
from weave_airflow.scan.files import CheckError
from weave_airflow.scan.waivers import against_baseline, read_baseline, with_waivers, write_baseline

WRITER, READER = (f"sql({name!r}, {text!r})" for name, text in PLAIN.items())


@pytest.mark.parametrize(
    ("lines", "reason", "is_faulty"),
    [
        ([f"{READER}  # weave: ignore[order.missing] by hand"], "by hand", False),
        (["#Weave: Ignore [config.sql, ORDER.missing]: by hand ", "# more", READER], "by hand", False),
        (["# weave: ignore[order.missing] too far", "x = 1", READER], None, True),
        (
            ["sql(", "    'b',  # weave: ignore[order.missing] by hand  # noqa", f"    {PLAIN['b']!r},", ")"],
            "by hand",
            False,
        ),
        ([f"{READER}  # weave: ignore[order.missing]  # noqa: E501"], None, True),
        (["x = 1  # weave: ignore[order.missing] elsewhere", READER], None, True),
        ([f"{READER}  # weave: ignore[config.sql] another rule"], None, False),
        ([f"{READER}  # weave: ignore[order.missing]"], None, True),
        ([f"{READER}  # weave: ignore all of it"], None, True),
        ([f"{READER}  # weave: ignore[order.mising] a slip"], None, True),
    ],
)
def test_a_comment_with_the_rule_and_a_reason_waives_the_problem_at_its_line(project, lines, reason, is_faulty):
    file = project.write("\n".join([WRITER, *lines])).folder / "sales.py"
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    report = with_waivers(project.report(offline=True))
    assert (report.problems, len(report.new_problems), [*report.waived.values()]) == (
        1,
        reason is None,
        [reason] * bool(reason),
    )
    assert any("The waiver at" in notice for notice in report.notices) is is_faulty
    [result] = as_sarif(report)["runs"][0]["results"]
    assert [each["justification"] for each in result.get("suppressions", [])] == [reason] * bool(reason)
    assert ("Waived: by hand" in as_markdown(report)) is bool(reason)


def test_a_sql_file_takes_the_waiver_as_its_own_comment(project, pg):
    (project.folder / "q.sql").write_text("SELECT 1;\n-- weave: ignore[config.sql] made by hand\nSELECT * FROM nope\n")
    report = with_waivers(project.tasks(a="q.sql").report())
    assert (report.problems, list(report.waived.values())) == (1, ["made by hand"])


def test_a_baseline_lets_old_problems_pass_wherever_they_move_and_no_new_one(project, tmp_path):
    home, baseline = new_home(tmp_path / "home"), tmp_path / "baseline.json"

    def check(flag, status):
        options = ("--offline", "--dialect=postgres", flag, baseline)
        return command(home, "weave", "check", project.folder, *options, status=status).stdout

    project.tasks(**PLAIN)
    check("--write-baseline", 0)
    baseline.write_bytes(b"\xef\xbb\xbf" + baseline.read_bytes().replace(b"\n", b"\r\n"))
    project.tasks(c=rebuild("v", "u"), **PLAIN)
    said = check("--baseline", 1)
    assert "brings 1 new problem. 1 was there before." in said
    assert said.index('the task "c"') < said.index('the task "b"')
    project.tasks("b >> c", c=rebuild("v", "u"), **PLAIN)
    assert against_baseline(project.report(offline=True), read_baseline(baseline)).new_problems == []
    mended = against_baseline(project.tasks("a >> b", **PLAIN).report(offline=True), read_baseline(baseline))
    assert "lists 1 problem that this check did not find" in mended.notices[-1]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("<<<<<<< HEAD", "is not JSON"),
        ("[" * 100_000, "is not JSON"),
        (json.dumps({"format": 2, "problems": []}), "format"),
    ],
    ids=["conflict", "nested", "later"],
)
def test_a_file_that_is_no_baseline_is_named_and_never_replaced(project, tmp_path, text, said):
    file = tmp_path / "mine.json"
    with pytest.raises(CheckError, match="--write-baseline makes one"):
        read_baseline(file)
    file.write_text(text)
    with pytest.raises(CheckError, match=said):
        write_baseline(file, project.tasks(**PLAIN).report(offline=True))
    assert file.read_text() == text

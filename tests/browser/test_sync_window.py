"""The Sync Dependencies window, on a real DAG file."""

import subprocess

import pytest
from playwright.sync_api import expect

from tests.browser.screen import button, tick

pytestmark = pytest.mark.e2e
ROUTE = "/weave/page/sync"
TICKED = 'Run "u_first" before "u_second", which reads "public.u_first"'
UNTICKED = 'Run "u_second" before "archive", which reads "public.u_second"'


@pytest.fixture
def file(shop, airflow):
    path = airflow.dags / "to_sync.py"
    before = path.read_bytes()
    yield path
    path.write_bytes(before)


def open_window(visit, user, dag_id="unordered"):
    page = visit(user, f"dags/{dag_id}/plugin/weave-dag", permissions=["clipboard-read", "clipboard-write"])
    button(page, "Review…").click()
    return page, page.get_by_role("dialog", name="Sync Dependencies")


def test_the_ticked_connectors_are_added_undone_and_redone(visit, file, airflow, ann):
    def after(task_id):
        return ann.get(f"/api/v2/dags/unordered/tasks/{task_id}")["downstream_task_ids"]

    before = file.read_text()
    page, window = open_window(visit, "ann")
    expect(window.get_by_role("checkbox", name=TICKED)).to_be_checked()
    expect(window.get_by_role("checkbox", name=UNTICKED)).not_to_be_checked()
    expect(window).to_contain_text("1 task is already in the wrong order.")
    expect(window.locator("pre")).to_contain_text("+    first >> second")
    assert file.read_text() == before
    button(window, "Add Connectors").click()
    expect(window).to_contain_text("Added 1 dependency.")
    added = file.read_text()
    assert [line for line in added.splitlines() if line not in before.splitlines()] == ["    first >> second"]
    expect(window.get_by_role("checkbox")).to_have_count(1)
    airflow.wait_for("Airflow to read the file", lambda: after("u_first") == ["u_second"])
    assert after("u_second") == []

    for name, said, text in (("Undo", "Took out", before), ("Redo", "Put back", added), ("Undo", "Took out", before)):
        button(window, name).click()
        expect(window).to_contain_text(f"{said} 1 dependency.")
        assert file.read_text() == text
    expect(window.get_by_role("checkbox", name=TICKED)).to_be_checked()
    page.keyboard.press("Escape")
    expect(page.get_by_text("Weave suggests 2 dependencies")).to_be_visible()
    logged = ann.get("/api/v2/eventLogs", event="weave_sync_apply")["event_logs"]
    assert [(entry["owner"], entry["dag_id"]) for entry in logged] == [("ann", "unordered")]


def test_a_file_that_changed_during_the_review_is_left_alone(visit, file):
    _, window = open_window(visit, "bob")
    expect(button(window, "Add Connectors")).to_be_enabled()
    file.write_text(edited := file.read_text() + "\n# a colleague's edit\n")
    button(window, "Add Connectors").click()
    expect(window.get_by_role("alert")).to_contain_text("DAG Changed.")
    assert file.read_text() == edited


def test_a_viewer_gets_a_patch_that_applies_and_cannot_apply_it_here(visit, file, airflow, tmp_path):
    before = file.read_text()
    page, window = open_window(visit, "val")
    tick(window, UNTICKED)
    expect(window.locator("pre")).to_contain_text("+    second >> archive")
    expect(window).to_contain_text("You may not edit this DAG's file.")
    expect(button(window, "Add Connectors")).to_have_count(0)
    button(window, "Copy").click()
    with page.expect_download() as download:
        window.get_by_role("link", name="Download").click()
    assert download.value.path().read_text() == page.evaluate("navigator.clipboard.readText()")
    (tmp_path / file.name).write_text(before)
    subprocess.run(["git", "apply", "-p0", download.value.path()], cwd=tmp_path, check=True)
    assert "    first >> second\n    second >> archive\n" in (tmp_path / file.name).read_text()

    val = airflow.sign_in("val")
    shown = val.get(ROUTE, dag_id="unordered")
    body = {"dag_id": "unordered", "token": shown["token"], "ids": [shown["suggestions"][0]["id"]]}
    assert [val.http.post(f"{ROUTE}/{step}", json=body).status_code for step in ("apply", "undo", "redo")] == [403] * 3
    nia = airflow.sign_in("nia").http
    assert nia.get(ROUTE, params={"dag_id": "unordered"}).status_code == 404
    assert nia.post(f"{ROUTE}/patch", json=body).status_code == 404
    assert file.read_text() == before


def test_a_locked_dag_shows_its_patch_and_is_not_changed(visit, file, ann):
    before = file.read_text()
    _, window = open_window(visit, "ann", "unordered_and_locked")
    expect(window).to_contain_text('This DAG is locked: it is tagged "weave:locked".')
    expect(window.locator("pre")).to_contain_text('get_task("l_first") >> ')
    expect(button(window, "Add Connectors")).to_be_disabled()
    shown = ann.get(ROUTE, dag_id="unordered_and_locked")
    body = {"dag_id": "unordered_and_locked", "token": shown["token"], "ids": [shown["suggestions"][0]["id"]]}
    assert ann.http.post(f"{ROUTE}/apply", json=body).status_code == 423
    assert file.read_text() == before


@pytest.mark.parametrize(
    ("dag_id", "said", "unsaid"),
    [("shop_sales", "Nothing to add.", "can't"), ("scripts", "can't fully check this DAG's", "Nothing to add")],
)
def test_the_window_tells_a_dag_in_order_from_one_that_it_cannot_check(visit, shop, dag_id, said, unsaid):
    page = visit("ann", f"dags/{dag_id}/plugin/weave-dag")
    button(page, "Sync Dependencies").click()
    expect(page.get_by_role("dialog")).to_contain_text(said)
    expect(page.get_by_role("dialog")).not_to_contain_text(unsaid)

"""The toast of a run's end and of a digest, on Airflow's own pages."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.screen import button, row, toasts
from tests.support.homes import found

pytestmark = pytest.mark.e2e


def waiting(user):
    return user.get("/weave/messages")["messages"]


def test_a_runs_problems_reach_its_person_on_any_page_and_stay_unread(visit, finding, airflow, ann):
    bob = airflow.sign_in("bob")
    page, anns = visit("bob", "assets"), visit("ann", "assets")
    assert bob.run("nightly", divisor=0) == "failed"
    expect(toasts(page)).to_have_count(1)
    failed = finding(rule="runs.failed", dag_id="nightly")
    expect(toasts(page)).to_contain_text(failed["message"])
    airflow.wait_for("the message to be dismissed", lambda: not waiting(bob))
    toasts(page).get_by_role("link", name="Open Weave").click()
    expect(page).to_have_url(f"{airflow.url}/dags/nightly/plugin/weave-dag?finding={failed['id']}")
    expect(page.get_by_role("dialog")).to_contain_text(failed["message"])
    page.keyboard.press("Escape")
    expect(row(page, failed)).to_be_visible()
    expect(toasts(page)).to_have_count(0)
    with anns.expect_response("**/weave/messages"):
        anns.reload()
    expect(toasts(anns).filter(has_text=failed["message"])).to_have_count(0)

    assert bob.run("nightly", divisor=0) == "failed"
    toasts(page).get_by_text("Weave noticed").click()
    expect(toasts(page)).to_have_count(0)
    assert not any(each["read"] for each in bob.get("/weave/report")["findings"])


def test_a_digest_waits_for_a_visible_page_and_stays_for_thirty_seconds(visit, finding, airflow):
    bob = airflow.sign_in("bob")
    page = visit("bob", "about:blank")
    page.clock.install()
    with page.expect_response("**/weave/messages"):
        page.goto("assets")
    page.clock.pause_at(page.evaluate("Date.now() / 1000") + 5)
    polls = []
    page.on("request", lambda request: request.url.endswith("/weave/messages") and polls.append(request))
    # A headless page is always visible.
    show = """state => {
        Object.defineProperty(document, "visibilityState", { value: state, configurable: true });
        document.dispatchEvent(new Event("visibilitychange"));
    }"""
    page.evaluate(show, "hidden")
    assert bob.run("weave_digest") == "success"
    polls.clear()
    page.clock.run_for(120_000)
    assert (polls, len(waiting(bob))) == ([], 1)

    page.evaluate(show, "visible")
    page.clock.run_for(100)
    report = bob.get("/weave/digest")
    expect(toasts(page)).to_contain_text(report["headline"])
    expect(toasts(page)).to_contain_text(f"You have {len(report['findings'])} unread findings.")
    expect(toasts(page).get_by_role("link", name="Open Weave")).to_have_attribute("href", re.compile(r"view=digest$"))
    page.clock.run_for(29_000)
    expect(toasts(page)).to_have_count(1)
    page.clock.run_for(1_100)
    expect(toasts(page)).to_have_count(0)


def test_a_backlog_of_messages_is_folded_into_three_toasts(visit, finding, postgres, metadata_database, ann):
    problems = {
        each["dag_id"]: each["id"] for each in found(ann.get("/weave/report"), answer="problem", caused_by=None)
    }
    assert len(problems) > 3
    leave = """INSERT INTO weave_message (user_name, kind, dag_id, finding_ids, created_at)
        VALUES ('bob', 'run_end', %s, %s, now())"""
    with postgres.connect(metadata_database) as connection:
        for dag_id, id_ in [*problems.items()] * 2:
            connection.execute(leave, (dag_id, f'["{id_}"]'))
    shown = toasts(visit("bob", "assets"))
    expect(shown).to_have_count(3)
    expect(shown.first.get_by_text("Weave noticed")).to_have_count(1)
    expect(shown.last).to_contain_text(f"Runs of {len(problems) - 2} more DAGs ended")


def test_a_toast_stays_under_a_window_and_leads_to_its_finding_after_that_has_cleared(visit, finding, airflow):
    bob = airflow.sign_in("bob")
    page = visit("bob", "dags/shop_report/plugin/weave-dag", viewport={"width": 1280, "height": 800})
    # Its 30 seconds do not pass.
    page.evaluate("() => { const set = setTimeout; window.setTimeout = (f, ms) => ms === 30000 ? 0 : set(f, ms) }")
    assert bob.run("nightly", divisor=0) == "failed"
    expect(toasts(page)).to_have_count(1)
    failed, box = finding(rule="runs.failed", dag_id="nightly"), toasts(page).bounding_box()
    button(page, "Sync Dependencies").click()
    window = page.get_by_role("dialog", name="Sync Dependencies")
    expect(button(window, "Add Connectors")).to_be_visible()
    is_on_top = "([x, y]) => document.elementsFromPoint(x, y)[0].closest('[role=log]') !== null"
    # What takes no clicks is passed over in that, though it is drawn on top.
    page.add_style_tag(content=".chakra-dialog__positioner { pointer-events: auto !important }")
    middle = [box["x"] + box["width"] / 2, box["y"] + box["height"] / 2]
    assert not page.evaluate(is_on_top, middle)
    window.get_by_role("button", name="Close").first.click()
    page.wait_for_function(is_on_top, arg=middle)

    try:
        assert bob.run("nightly", divisor=1) == "success"
        airflow.wait_for("it to clear", lambda: not found(bob.get("/weave/report"), id=failed["id"]))
        toasts(page).get_by_role("link", name="Open Weave").first.click()
        expect(page.get_by_role("dialog")).to_contain_text("This finding has cleared")
        expect(page.get_by_role("region", name="History").get_by_role("listitem").last).to_contain_text("Cleared")
    finally:
        bob.run("nightly", divisor=0)
        airflow.wait_for("it to be back", lambda: found(bob.get("/weave/report"), rule="runs.failed", answer="problem"))

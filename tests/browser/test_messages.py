"""The toast of a run's end and of a digest, on Airflow's own pages."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.screen import row, toasts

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
    expect(page).to_have_url(f"{airflow.url}/dags/nightly/plugin/weave-dag")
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
        each["dag_id"]: each["id"] for each in ann.get("/weave/report")["findings"] if each["answer"] == "problem"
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

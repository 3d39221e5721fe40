"""The Weave page, the DAG's tab and the home page's card, in Chromium."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.browser.screen import ALL, PAGE, button, open_tab, row, rows, tick
from tests.support.homes import found

pytestmark = pytest.mark.e2e


def test_the_home_card_and_the_page_give_the_reports_summary_and_each_dags_worst_state(visit, finding, ann):
    report = ann.get("/weave/report")
    page = visit("ann", "")
    card = page.get_by_role("region", name="Weave", exact=True)
    expect(card).to_contain_text(report["headline"])
    first = card.get_by_role("list", name="Most urgent").get_by_role("link")
    expect(first.nth(0)).to_have_text("Rows unlike earlier runs in shop_sales / load")
    expect(first.nth(1)).to_have_text("Last run failed in nightly")

    page.get_by_test_id("nav-sidebar").get_by_role("link", name="Weave").click()
    summary, tally = page.get_by_role("region", name="Summary"), report["summary"]
    expect(summary).to_contain_text(report["headline"])
    expect(summary.locator("time")).to_have_attribute("datetime", report["scanned_at"])
    widths = summary.get_by_role("img").locator("div").evaluate_all("all => all.map(each => each.offsetWidth)")
    parts = [tally[part] for part in ("checked", "unchecked", "no_rule") if tally[part]]
    assert [width / sum(widths) for width in widths] == pytest.approx([n / tally["total"] for n in parts], abs=0.01)

    open_tab(page, "DAGs")
    page.get_by_role("searchbox", name="Search DAGs").fill("shop")
    dags = page.get_by_role("table", name="DAGs").locator("tbody tr")
    expect(dags).to_have_text(
        [re.compile(r"^\d problems"), re.compile(r"^\d problems"), re.compile("^Not fully checked")]
    )
    expect(dags.last).to_contain_text("shop_never_run")
    expect(dags.filter(has_text="shop_sales")).to_contain_text('<img src=x onerror="window.ran=1"> & <b>sales</b>')
    assert page.evaluate("window.ran") is None


def test_filters_and_pages_list_what_the_report_holds_and_travel_in_the_link(visit, finding, ann):
    report = ann.get("/weave/report")

    def expect_only(page, findings):
        assert findings
        expect(rows(page)).to_have_count(len(findings))
        for each in findings:
            expect(row(page, each)).to_be_visible()

    page = visit("ann", ALL)
    page.get_by_label("DAG", exact=True).select_option("shop_never_run")
    never = found(report, dag_id="shop_never_run")
    expect(page.get_by_role("navigation", name="Pages")).to_contain_text(f"1–25 of {len(never)}")  # noqa: RUF001
    expect(rows(page).filter(has_text="Not checked")).to_have_count(25)
    expect(rows(page).get_by_role("link", name=re.compile("^Not checked for"))).to_have_count(25)
    first = []
    for start in range(26, len(never) + 1, 25):
        first += rows(page).evaluate_all("all => all.map(each => each.dataset.finding)")
        button(page, "Next page").click()
        expect(page.get_by_role("navigation", name="Pages")).to_contain_text(f"{start}–")  # noqa: RUF001
        expect(row(page, {"id": first[-1]})).to_have_count(0)
    expect_only(page, [each for each in never if each["id"] not in first])

    button(page, "Clear Filters").click()
    page.get_by_label("Answer").select_option("problem")
    page.get_by_label("Tag").select_option("finance")
    expect_only(page, found(report, dag_id="nightly", answer="problem"))
    page.get_by_label("Tag").select_option("shop")
    page.get_by_label("Family").select_option("configuration")
    expect_only(page, found(report, dag_id="shop_report", rule="config.sql", answer="problem"))
    expect(page.get_by_text("These 2 have one cause")).to_be_visible()
    page.get_by_role("searchbox").press_sequentially("WEST")
    expect_only(page, [finding(rule="config.sql", task_id="west")])

    shared = visit("bob", f"{page.url}&page=9")
    expect_only(shared, [finding(rule="config.sql", task_id="west")])
    expect(shared.get_by_role("searchbox")).to_have_value("WEST")
    shared.get_by_role("searchbox").fill("100%")
    expect(shared.get_by_text("No finding matches these filters.")).to_be_visible()


def test_what_one_user_marks_read_leaves_their_digest_and_nobody_elses(visit, finding, ann):
    east, west = (finding(rule="config.sql", task_id=name) for name in ("east", "west"))
    total = len(ann.get("/weave/report")["findings"])
    page = visit("ann", f"{PAGE}?dag=shop_report&answer=problem&family=configuration")
    tick(page, "Select all")
    button(page, "Mark Read").click()
    expect(rows(page).get_by_text("Read", exact=True)).to_have_count(2)
    tick(row(page, west), "Select")
    button(page, "Mark Unread").click()
    expect(rows(page).get_by_text("Read", exact=True)).to_have_count(1)
    tick(page, "Unread")
    expect(rows(page)).to_have_count(1)
    expect(row(page, east)).to_be_visible()

    open_tab(page, "Digest")
    expect(page.get_by_text(f"You have {total - 1} unread findings.")).to_be_visible()
    digest = page.get_by_role("list", name="Digest")
    expect(digest).to_contain_text(east["message"])
    expect(digest).to_contain_text("Weave hasn't checked")
    expect(digest).not_to_contain_text(west["message"])
    button(page, "Mark These Read").click()
    expect(page.get_by_text(f"You have {total - 26} unread findings.")).to_be_visible()
    expect(visit("bob", f"{PAGE}?view=digest").get_by_text(f"You have {total} unread findings.")).to_be_visible()


def test_each_kind_of_evidence_is_drawn_and_users_html_stays_text(visit, finding):
    page = visit("ann", f"{PAGE}?answer=problem&tag=shop")
    drawer = page.get_by_role("dialog")

    def open_finding(**fields):
        page.keyboard.press("Escape")
        expect(drawer).to_have_count(0)
        chosen = finding(**fields)
        row(page, chosen).get_by_role("link", name=chosen["title"]).click()
        expect(drawer).to_contain_text(chosen["message"])
        return chosen

    open_finding(rule="config.sql", task_id="east")
    expect(drawer.locator("pre mark")).to_contain_text("<img src=x onerror=window.ran=2>")
    expect(drawer.locator("figcaption")).to_contain_text('column "<img src=x onerror=window.ran=2>" does not exist')
    expect(drawer).to_contain_text("Fix the statement, or bring back what it names.")
    expect(drawer).to_contain_text("by preparing them without running them.")
    expect(drawer).to_contain_text("A missing .sql file")
    expect(drawer).to_contain_text("Faults that only show when a statement runs")

    open_finding(rule="order.missing", dag_id="shop_report")
    expect(drawer.get_by_role("figure")).to_contain_text("WriterstageTablepublic.shop_stagedReaderreport")

    open_finding(rule="data.spread", dag_id="shop_sales")
    medians = [
        float(drawer.get_by_role("row", name=side).locator("td").nth(2).inner_text().replace(",", ""))
        for side in ("Before", "After")
    ]
    assert medians == pytest.approx([502 * 1.5, 200 * 150], rel=0.03)

    open_finding(rule="data.empty_values", dag_id="shop_sales")
    expect(drawer.locator("dl")).to_contain_text("Column<img src=x onerror=window.ran=3>")
    expect(drawer).to_contain_text("Last run: 100%")

    chosen = open_finding(rule="data.rows", dag_id="shop_sales")
    chart = drawer.get_by_role("img", name="Rows, oldest first: 1,000; 1,009; 1,003; 1,007; 1,004; 400")
    top, height = (float(chart.locator("rect").get_attribute(name)) for name in ("y", "height"))
    heights = chart.locator("circle").evaluate_all("all => all.map(each => each.cy.baseVal.value)")
    assert [top <= y <= top + height for y in heights] == [True] * 5 + [False]
    assert page.evaluate("window.ran") is None
    assert page.locator('img[src="x"]').count() == 0

    drawer.get_by_role("link", name=chosen["evidence"]["run_id"]).click()
    expect(page).to_have_url(re.compile("/airflow/dags/shop_sales/runs/manual__"))
    page.get_by_role("link", name="load", exact=True).last.click()
    expect(page).to_have_url(re.compile("/tasks/load"))


def test_a_snooze_made_by_keyboard_shows_to_the_team_and_stays_counted(visit, finding, ann):
    failed, before = finding(rule="runs.failed", dag_id="nightly"), ann.get("/weave/report")["headline"]
    page = visit("ann", f"{PAGE}?dag=nightly&answer=problem", permissions=["clipboard-read", "clipboard-write"])

    def tab_to(target):
        expect(target).to_be_visible()
        for _ in range(60):
            if target.evaluate("it => it === document.activeElement"):
                return
            page.keyboard.press("Tab")
        pytest.fail("the Tab key never got there")

    tab_to(row(page, failed).get_by_role("checkbox"))
    page.keyboard.press("Space")
    expect(page.get_by_text("1 selected")).to_be_visible()
    title = row(page, failed).get_by_role("link", name="Last run failed")
    tab_to(title)
    page.keyboard.press("Enter")
    drawer = page.get_by_role("dialog", name="Last run failed")
    tab_to(button(drawer, "Snooze…"))
    page.keyboard.press("Enter")
    expect(page.get_by_label("Reason")).to_be_focused()
    page.keyboard.type("<b>vendor</b> is late\n")
    said = f"Snoozed by ann until {datetime.now(UTC) + timedelta(days=7):%Y-%m-%d} 23:59 UTC: <b>vendor</b> is late"
    expect(drawer).to_contain_text(said)
    expect(button(drawer, "Snooze…")).to_be_focused()
    tab_to(button(drawer, "Copy Link"))
    page.keyboard.press("Enter")
    expect(drawer).to_contain_text("Copied")
    link = page.evaluate("navigator.clipboard.readText()")
    page.keyboard.press("Escape")
    expect(title).to_be_focused()
    expect(row(page, failed)).to_contain_text(said)

    bobs = visit("bob", link)
    expect(bobs.get_by_role("dialog")).to_contain_text(said)
    expect(bobs.get_by_text(before)).to_be_visible()
    button(bobs, "End Snooze").click()
    expect(bobs.get_by_text(said)).to_have_count(0)
    assert finding(id=failed["id"])["snooze"] is None


def test_a_dags_tab_keeps_to_that_dag_and_leads_to_sync_dependencies(visit, finding, ann):
    missing = finding(rule="order.missing", dag_id="shop_report")
    report = ann.get("/weave/report", dag_id="shop_report")
    page = visit("ann", "dags/shop_report")
    page.get_by_test_id("main-content").get_by_title("Weave").click()
    expect(page.get_by_text(report["headline"])).to_be_visible()
    expect(rows(page)).to_have_count(min(25, len(report["findings"])))
    expect(page.get_by_text("Weave suggests 1 dependency so that")).to_be_visible()
    window = page.get_by_role("dialog", name="Sync Dependencies")

    def opens_the_window(control):
        control.click()
        expect(window).to_be_visible()
        window.get_by_role("button", name="Close").first.click()
        expect(page.get_by_role("dialog")).to_have_count(0)

    for name in ("Review…", "Sync Dependencies", "Fix"):
        opens_the_window(button(page, name))
    row(page, missing).get_by_role("link").click()
    opens_the_window(button(page.get_by_role("dialog"), "Fix"))


def test_findings_that_cannot_be_read_are_not_shown_as_none(visit, finding, postgres, metadata_database):
    page = visit("ann", ALL)
    expect(rows(page)).to_have_count(25)
    # The summary is asked for again every so often, and its failure would take the list's place.
    summary = re.compile("/weave/page/summary")
    page.route(summary, lambda route: None)
    with postgres.connect(metadata_database) as connection:
        connection.execute("ALTER TABLE weave_finding RENAME TO weave_finding_away")
        try:
            page.get_by_label("Answer").select_option("problem")
            expect(page.get_by_role("alert")).to_contain_text("Weave could not read the findings.")
            expect(rows(page)).to_have_count(0)
            expect(page.get_by_text("No finding")).to_have_count(0)
            page.unroute(summary)
            page.reload()
            expect(page.get_by_role("alert")).to_contain_text("Weave could not read its findings.")
        finally:
            connection.execute("ALTER TABLE weave_finding_away RENAME TO weave_finding")
    button(page, "Try Again").click()
    expect(rows(page).first).to_contain_text("Last run failed")
    for id_, said in (("0" * 16, "No finding has the id"), ("..", "does not hold a finding's id")):
        page.goto(f"{PAGE}?finding={id_}")
        expect(page.get_by_role("dialog")).to_contain_text(said)


def test_a_rule_that_the_page_has_never_met_shows_its_message_and_evidence(visit, finding, postgres, metadata_database):
    known = finding(rule="config.sql", task_id="east")
    change = "UPDATE weave_finding SET rule = %s, evidence = %s WHERE id = %s"
    evidence = {"left_over": 1234.5, "balanced": False, "history": "short", "parts": [{"cost_centre": "C1"}]}
    with postgres.connect(metadata_database) as connection:
        connection.execute(change, ("later.rule", json.dumps(evidence), known["id"]))
        try:
            drawer = visit("ann", f"{PAGE}?finding={known['id']}").get_by_role("dialog", name="later.rule")
            for said in (known["message"], "Left over1,234.5", "BalancedNo", "Historyshort", "Partscost centre: C1"):
                expect(drawer).to_contain_text(said)
        finally:
            connection.execute(change, (known["rule"], json.dumps(known["evidence"]), known["id"]))


def test_scan_now_finds_what_was_fixed_without_a_reload(visit, finding, postgres, warehouse):
    waiting = finding(rule="config.sql", dag_id="waiting")
    page = visit("ann", f"{PAGE}?answer=problem")
    expect(row(page, waiting)).to_be_visible()
    with postgres.connect(warehouse) as connection:
        connection.execute("CREATE TABLE shop_late (id int)")
    button(page, "Scan Now").click()
    expect(page.get_by_role("button", name="Scanning")).to_be_disabled()
    expect(button(page, "Scan Now")).to_be_enabled(timeout=400_000)
    expect(row(page, waiting)).to_have_count(0)
    expect(row(page, finding(rule="data.rows", dag_id="shop_sales"))).to_be_visible()
    page.goto(f"{PAGE}?finding={waiting['id']}")
    expect(page.get_by_role("dialog")).to_contain_text("This finding has cleared")


def test_a_long_list_of_dags_is_filled_in_when_it_is_reached(visit, finding):
    def with_many_dags(route):
        summary = route.fetch().json()
        route.fulfill(json=summary | {"dag_ids": [*summary["dag_ids"], *(f"more_{n}" for n in range(300))]})

    page = visit("ann", "about:blank")
    page.route("**/weave/page/summary", with_many_dags)
    choice = page.get_by_label("DAG", exact=True)
    for reach in (choice.focus, choice.click):
        page.goto(f"{ALL}&dag=nightly")
        expect(choice.locator("option")).to_have_text(["All DAGs", "nightly"])
        reach()
        expect(choice.locator("option").last).to_have_text("more_299")
        expect(choice).to_have_value("nightly")
    choice.select_option("shop_sales")
    expect(row(page, finding(rule="data.rows", dag_id="shop_sales"))).to_be_visible()

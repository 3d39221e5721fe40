"""The Weave page and the DAG's tab, in Chromium."""

import pytest
from playwright.sync_api import expect

pytestmark = pytest.mark.e2e


def test_the_navigation_and_each_dag_lead_to_weave(visit):
    page = visit("ann", "dags/nightly")
    page.get_by_title("Weave").last.click()
    page.get_by_role("button", name="Sync Dependencies").click()
    expect(page.get_by_role("dialog")).to_contain_text("Sync Dependencies")
    page.goto("plugin/weave")
    expect(page.get_by_text("Cost Model")).to_be_visible()

"""One running Airflow and one Chromium for all browser tests. Airflow is under a URL prefix, with FAB's permissions."""

import re
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.homes import FAB, ROOT, SELDOM, command, found
from tests.support.servers import free_port, program
from weave_airflow.demo.local_airflow import LocalAirflow

HERE = Path(__file__).parent
PATIENCE_MS = 60_000
QUIET = ["--disable-gpu", "--disable-quic"]


@pytest.fixture(scope="package")
def chromium():
    path = program("chromium")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture(scope="package")
def warehouse(postgres):
    """The name of the database behind the connection "wh"."""
    return postgres.new_database()


@pytest.fixture(scope="package")
def metadata_database(postgres):
    return postgres.new_database()


@pytest.fixture(scope="package")
def airflow(chromium, postgres, metadata_database, warehouse, tmp_path_factory):
    """ann and bob are admins, val a viewer. nia may read only "nightly", and cy read and edit only "sales_copy"."""
    airflow = LocalAirflow(tmp_path_factory.mktemp("browser"), free_port())
    airflow.url += "/airflow"
    config = {
        "core": {"auth_manager": FAB, "min_serialized_dag_update_interval": 0},
        "database": {"sql_alchemy_conn": postgres.url(metadata_database)},
        "dag_processor": SELDOM,
        "fab": {"auth_rate_limited": False},
        "weave": {"scan_schedule": "none", "allow_source_edits": True, "project_name": "Cost Model"},
    }
    airflow.configure(config, {})
    shutil.copytree(HERE / "dags", airflow.dags, dirs_exist_ok=True)
    airflow.env["AIRFLOW_CONN_WH"] = postgres.connection(warehouse)
    airflow.run("db", "migrate")
    command(airflow, "weave", "init")
    command(airflow, "python", ROOT / "tests" / "e2e" / "make_users.py", airflow.password)
    try:
        airflow.start()
        airflow.sign_in("ann").wait_for_dags("weave", "nightly")
        yield airflow
    finally:
        airflow.stop()


@pytest.fixture(scope="package")
def ann(airflow):
    """Her way to the API, for what a test does outside the browser."""
    return airflow.sign_in("ann")


@pytest.fixture(scope="package")
def cookies(chromium, airflow):
    """Signs each user in once, through Airflow's own form."""
    held = {}

    def of(user):
        if user not in held:
            with chromium.new_context() as context:
                context.set_default_timeout(PATIENCE_MS)
                page = context.new_page()
                page.goto(f"{airflow.url}/auth/login/")
                page.locator("#username").fill(user)
                page.locator("#password").fill(airflow.password)
                page.keyboard.press("Enter")
                page.get_by_test_id("nav-sidebar").wait_for()
                held[user] = context.cookies()
        return held[user]

    return of


@pytest.fixture
def visit(chromium, airflow, cookies):
    """visit("ann", "dags/nightly/plugin/weave-dag") gives her page. A script error or an outside request fails."""
    contexts, faults = [], []

    def keep_inside(route):
        faults.append(f"asked for {route.request.url}")
        route.abort()

    def open_page(user, path, **options):
        options = {"viewport": {"width": 1440, "height": 900}, "timezone_id": "UTC", "locale": "en-US"} | options
        context = chromium.new_context(base_url=f"{airflow.url}/", **options)
        contexts.append(context)
        context.set_default_timeout(PATIENCE_MS)
        context.add_cookies(cookies(user))
        context.route(re.compile(r"^(?!http://127\.0\.0\.1:)"), keep_inside)
        context.on("weberror", lambda error: faults.append(error.error.stack))
        page = context.new_page()
        page.goto(path)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture(scope="package")
def shop(airflow, ann, postgres, warehouse):
    """Real runs and a scan of dags/shop.py and "nightly". The last delivery is short, in cents, and lacks a column."""
    ann.wait_for_dags("shop_sales", "unordered", "weave_digest")
    with postgres.connect(warehouse) as connection:
        connection.execute("CREATE TABLE IF NOT EXISTS nightly_out (n int)")
        for rows, scale, note in (*((1000 + day, 1.5, "'x'") for day in (0, 9, 3, 7, 4)), (400, 150.0, "NULL")):
            if rows == 400:
                file = airflow.dags / "shop.py"
                file.write_text(file.read_text().replace("SELECT id FROM shop_sales", "SELECT id FROM shop_sales AS s"))
                airflow.run("dags", "reserialize")
            columns = f'n AS id, n * {scale} AS amount, {note}::text AS "<img src=x onerror=window.ran=3>"'
            connection.execute("DROP TABLE IF EXISTS shop_feed")
            connection.execute(f"CREATE TABLE shop_feed AS SELECT {columns} FROM generate_series(1, {rows}) n")
            assert ann.run("shop_sales") == ann.run("sales_copy") == "success"
    assert ann.run("nightly", divisor=1) == "success"
    assert ann.run("nightly", divisor=0) == "failed"
    command(airflow, "weave", "scan", status=1)


@pytest.fixture
def finding(shop, ann, postgres, metadata_database):
    """Looks one problem up by its fields. The test starts with nothing read, snoozed or waiting."""
    with postgres.connect(metadata_database) as connection:
        for table in ("weave_read_mark", "weave_snooze", "weave_message"):
            connection.execute(f"DELETE FROM {table}")

    def one(**fields):
        [only] = found(ann.get("/weave/report"), answer="problem", **fields)
        return only

    return one
